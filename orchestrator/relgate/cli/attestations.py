"""`attest`, `public-key` and `verify`."""

import base64
import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from relgate.cli.client import CandidateId, Client, TokenOption, UrlOption, route
from relgate.cli.output import Exit, JsonFlag, coloured, exit_with, one_line, print_json, say
from relgate.cli.summary import show_verdict, title_of
from relgate.core.errors import RefusedError
from relgate.core.units import count

if TYPE_CHECKING:
    from relgate.service.verifying import Answer

app = typer.Typer()

_PROBLEMS = 50


@app.command()
def attest(
    candidate: CandidateId,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: standard output.")
    ] = None,
    url: UrlOption = None,
    token: TokenOption = None,
) -> None:
    """Have the server sign a candidate's verdict.

    The signature also covers its waivers, plan and input digests. The exit code is the verdict's.
    A pending candidate is not signed.
    """
    try:
        envelope = Client.connect(url, token).post(route("candidates", candidate, "attestation"))
    except RefusedError as error:
        if error.reason != "pending":
            raise
        say(one_line(error), err=True)
        exit_with("pending")
    _, gate = json.loads(base64.b64decode(envelope["payload"]))["predicate"]["configuration"]
    record = gate["annotations"]
    if out:
        out.write_text(json.dumps(envelope) + "\n")
        show_verdict(record, title_of(record))
        say(one_line(f"Signed in {out}"))
    else:
        print(json.dumps(envelope))
    exit_with(record["verdict"])


@app.command()
def public_key(as_json: JsonFlag = False, url: UrlOption = None, token: TokenOption = None) -> None:
    """Print the key that checks the server's attestations."""
    key = Client.connect(url, token).get(route("public-key"))
    print_json(key) if as_json else say(key["pem"].strip())


@app.command()
def verify(
    attestation: Annotated[Path, typer.Argument(metavar="ATTESTATION", show_default=False)],
    key: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A public key that you trust. Any one will do."),
    ] = None,
    part: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=DIR", help="A part, as it is about to be published."),
    ] = None,
    skip: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[/PATH]", help="A part not published here, or a path of untested files."
        ),
    ] = None,
    expect: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=VALUE", help="Such as channel=release or version=7.10.0."),
    ] = None,
    allow_simulated: Annotated[
        bool, typer.Option("--allow-simulated", help="Accept a pass on simulated GPUs.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check offline that these very files passed the gate."""
    from relgate.service import verifying

    if not key:
        raise RefusedError("give the server's key with --key FILE; `relgate public-key` prints it")
    parts = _pairs("--part", "NAME=DIR", part)
    question = verifying.Question(
        attestation,
        key,
        {name: Path(folder).expanduser() for name, folder in parts.items()},
        [*map(_skipped, skip or ())],
        _pairs("--expect", "FIELD=VALUE", expect),
        allow_simulated,
    )
    answer = verifying.verify(question, time.time())
    if as_json:
        record = answer.record and answer.record.model_dump(mode="json")
        facts = {"problems": answer.problems, "files": answer.files, "skipped": question.skipped}
        print_json({"verified": not answer.problems, **facts, "attestation": record})
    else:
        _show(answer, [*question.skipped])
    raise typer.Exit(Exit.BLOCKED if answer.problems else Exit.PASSED)


def _pairs(flag: str, form: str, given: list[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for written in given or ():
        name, _, value = written.partition("=")
        if not (name and value):
            raise RefusedError(f"{flag} takes {form}, not {written[:80]!r}")
        if pairs.setdefault(name.lower(), value) != value:
            raise RefusedError(f"{flag} {name[:80]} is given twice; keep one")
    return pairs


def _skipped(written: str) -> str:
    name, slash, path = written.rstrip("/").partition("/")
    return name.lower() + slash + path


def _show(answer: "Answer", skipped: list[str]) -> None:
    word = coloured("NOT VERIFIED", "failed") if answer.problems else coloured("VERIFIED", "ok")
    record = answer.record
    say(f"{word}  {one_line(title_of(record.model_dump())) if record else ''}".rstrip())
    lines = answer.problems[:_PROBLEMS]
    if len(answer.problems) > _PROBLEMS:
        lines.append(f"and {len(answer.problems) - _PROBLEMS} more; --json lists them")
    if record and not answer.problems:
        lines = [
            *(f"{name}: {count(files, 'file')} as tested" for name, files in answer.files.items()),
            *(f"not checked: {name}" for name in skipped),
            *(f"not checked: the image {image}" for image in record.images.values()),
            *record.reasons,
        ]
    for line in lines:
        say(f"  - {one_line(line)}")

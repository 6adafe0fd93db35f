"""`relgate gate`: may it ship?"""

import sys
from typing import Annotated, Literal

import typer

from relgate.cli.client import Client, Json, TokenOption, UrlOption, route
from relgate.cli.output import JsonFlag, duration, exit_with, print_json
from relgate.cli.progress import is_decided, watch
from relgate.cli.publishing import warn_of_unposted
from relgate.cli.summary import show_verdict, title_of
from relgate.core.errors import RefusedError

app = typer.Typer()

Format = Literal["text", "json", "markdown", "junit"]


@app.command()
def gate(
    names: Annotated[list[str], typer.Argument(metavar="ID | PRODUCT VERSION", show_default=False)],
    release: Annotated[
        bool, typer.Option("--release", help="Every build that the version's plan requires.")
    ] = False,
    channel: Annotated[
        str | None, typer.Option(help="Needed if the release is on several.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Until it is no longer pending.")] = False,
    timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Stop waiting then, with exit code 3.")
    ] = None,
    form: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="The exit code is the same.")
    ] = "text",
    as_json: JsonFlag = False,
    url: UrlOption = None,
    token: TokenOption = None,
) -> None:
    """Say whether a candidate or a release may ship, and why."""
    if len(names) != (2 if release else 1):
        raise RefusedError("give a candidate's ID, or --release PRODUCT VERSION")
    if as_json and form not in ("text", "json"):
        raise RefusedError(f"--json and --format {form} contradict each other; keep one")
    timeout_s = duration("--timeout", timeout) if timeout else None
    client = Client.connect(url, token)
    polled = client.poll(
        route("releases" if release else "candidates", *names, "gate"), channel=channel
    )
    document = watch(polled, is_decided, timeout_s) if wait else next(polled)
    title = "{product} {version} ({channel})".format(**document) if release else title_of(document)
    if as_json or form == "json":
        print_json(document)
    elif form == "text":
        show_verdict(document, title)
        warn_of_unposted(client, document)
    else:
        sys.stdout.buffer.write(_report(form, document, title).encode())  # whatever the locale
    exit_with(document["verdict"])


def _report(form: Format, document: Json, title: str) -> str:
    from relgate.cli.gate_junit import junit_of
    from relgate.cli.gate_markdown import markdown_of

    return markdown_of(document, title) if form == "markdown" else junit_of(document, title)

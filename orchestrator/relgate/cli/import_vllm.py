"""`relgate import vllm` and `relgate import vllm-ascend`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from relgate.cli.output import printable

if TYPE_CHECKING:
    from relgate.importers.writing import Imported

app = typer.Typer()

ModelCache = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="A folder on every host, in which jobs share models."),
]
Secrets = Annotated[
    list[str] | None,
    typer.Option("--secret", metavar="NAME", help="A secret that jobs get from their host."),
]


@app.command()
def vllm(
    file: Annotated[Path, typer.Argument(help="Such as .buildkite/test-amd.yaml.")],
    keep: Annotated[
        Literal["first", "last"] | None,
        typer.Option(case_sensitive=False, help="Which value of a duplicate key to keep."),
    ] = None,
    mirror: Annotated[
        str | None,
        typer.Option(metavar="TAG", help="Skip the steps whose `mirror_hardwares` lack this tag."),
    ] = None,
    model_cache: ModelCache = None,
    secrets: Secrets = None,
) -> None:
    """Print a plan for vLLM's Buildkite pipeline."""
    from relgate.importers.buildkite.source import Keep
    from relgate.importers.vllm.common import Site
    from relgate.importers.vllm.plan import import_pipeline

    site = Site(model_cache, secrets or ())
    _print(import_pipeline(file, Keep(keep) if keep else None, mirror, site))


@app.command("vllm-ascend")
def vllm_ascend(
    checkout: Annotated[Path, typer.Argument(help="A checkout of vllm-project/vllm-ascend.")],
    model_cache: ModelCache = None,
    secrets: Secrets = None,
) -> None:
    """Print a plan for vLLM Ascend's tests."""
    from relgate.importers.vllm.common import Site
    from relgate.importers.vllm_ascend.plan import import_checkout

    _print(import_checkout(checkout, Site(model_cache, secrets or ())))


def _print(imported: "Imported") -> None:
    print(imported.text(), end="")
    for line in imported.note_lines():
        print(f"note: {printable(line)}", file=sys.stderr)

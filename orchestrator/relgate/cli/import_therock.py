"""`relgate import therock`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from relgate.cli.output import printable

app = typer.Typer()


@app.command()
def therock(
    checkout: Annotated[
        Path, typer.Argument(help="A checkout of ROCm/TheRock that you trust: its planner is run.")
    ],
    suite: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Keep only this suite and what it needs. Repeatable."),
    ] = None,
    image: Annotated[
        str | None, typer.Option(help="Run component tests in this image, not in upstream's.")
    ] = None,
    git_url: Annotated[
        str | None, typer.Option(help="Where workers get TheRock, if not from GitHub.")
    ] = None,
) -> None:
    """Print a plan for ROCm. What was not carried over goes to standard error."""
    from relgate.importers.therock.plan import import_therock

    if git_url and "://" not in git_url:
        git_url = str(Path(git_url).resolve())
    imported = import_therock(checkout, suite or (), image, git_url)
    print(imported.text(), end="")
    print("Not carried over, or in need of attention:", file=sys.stderr)
    for line in imported.note_lines():
        print(f"- {printable(line)}", file=sys.stderr)

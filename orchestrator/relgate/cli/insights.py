"""`compare`, `history`, `flaky` and `coverage`."""

import typer

app = typer.Typer()

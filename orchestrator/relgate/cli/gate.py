"""`relgate gate`: may it ship?"""

from typing import Annotated

import typer

from relgate.cli.client import Client, TokenOption, UrlOption, route
from relgate.cli.output import JsonFlag, duration, exit_with, print_json
from relgate.cli.progress import is_decided, watch
from relgate.cli.summary import show_verdict, title_of
from relgate.core.errors import RefusedError

app = typer.Typer()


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
    as_json: JsonFlag = False,
    url: UrlOption = None,
    token: TokenOption = None,
) -> None:
    """Say whether a candidate or a release may ship, and why."""
    if len(names) != (2 if release else 1):
        raise RefusedError("give a candidate's ID, or --release PRODUCT VERSION")
    timeout_s = duration("--timeout", timeout) if timeout else None
    client = Client.connect(url, token)
    polled = client.poll(
        route("releases" if release else "candidates", *names, "gate"), channel=channel
    )
    document = watch(polled, is_decided, timeout_s) if wait else next(polled)
    if as_json:
        print_json(document)
    elif release:
        show_verdict(document, "{product} {version} ({channel})".format(**document))
    else:
        show_verdict(document, title_of(document))
    exit_with(document["verdict"])

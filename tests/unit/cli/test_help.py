import pytest
from typer.testing import CliRunner

from relgate.cli.main import app


@pytest.mark.parametrize("group", ["", "import", "images", "hosts", "tokens", "waivers"])
def test_each_command_has_a_summary_that_fits_80_columns(group):
    shown = CliRunner().invoke(app, [*group.split(), "--help"], terminal_width=78).output
    commands = shown.partition("Commands:\n")[2].partition("\n\n")[0].splitlines()

    assert commands
    assert [line for line in commands if not line.endswith(".") or line.endswith("...")] == []

from typer.testing import CliRunner

from planact.cli.app import app


def planact(*arguments, code=0):
    """The command, in this process. It must exit with `code`, unless that is None."""
    outcome = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert code is None or outcome.exit_code == code, outcome.output
    return outcome

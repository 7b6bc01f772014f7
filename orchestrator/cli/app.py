"""The list of commands. Their modules import heavy things late, so that `--help` is quick."""

from typing import Annotated

import typer

from planact.cli.commands import check, decide, files, inspect_runs, memories, run, scenarios, serve, ui, worker

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"planact {version('planact')}")
        raise typer.Exit


@app.callback()
def planact(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Plan a job as a graph, run its tasks at once, check the work, and revise.

    Exit codes: 0 succeeded, 1 did not, 2 wrong usage or input, 3 resumable, 130 Ctrl-C.
    """


app.command()(run.run)
app.command()(run.resume)
app.command()(decide.approve)
app.command()(decide.deny)
app.command()(decide.answer)
app.command()(decide.send)
app.command()(decide.cancel)
app.command()(run.fork)
app.command()(decide.delete)
app.command()(decide.trust)
app.command()(inspect_runs.runs)
app.command()(inspect_runs.show)
app.command()(files.files)
app.command()(inspect_runs.report)
app.command()(inspect_runs.trace)
app.command()(scenarios.save)
app.command()(scenarios.test)
app.command()(scenarios.capture)
app.command()(check.check)
app.command()(ui.ui)
app.command()(serve.serve)
app.command()(serve.mcp)
app.command()(worker.worker)
app.add_typer(memories.app, name="memory")

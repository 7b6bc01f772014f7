"""The `ui` command."""

from typing import Annotated

import typer

from planact.cli import team_options as options
from planact.cli.commands.serve import HostOption, PortOption, require_service
from planact.cli.common import DbOption, Exit, ModelOption, execute
from planact.core.errors import ConfigError

_DEMO = "planact.service.console.demo:orchestrator"
_DEMO_DB = ".planact/demo.db"


def ui(
    demo: Annotated[bool, typer.Option("--demo", help="Run scripted jobs, which need no model.")] = False,
    roles: options.RolesOption = None,
    data: options.DataOption = None,
    day_first: options.DayFirstOption = None,
    decimal: options.DecimalOption = None,
    encoding: options.EncodingOption = None,
    docs: options.DocsOption = None,
    code: options.CodeOption = False,
    write: options.WriteOption = None,
    mcp: options.McpOption = None,
    memory: options.MemoryOption = False,
    questions: options.QuestionsOption = False,
    concurrency: options.ConcurrencyOption = None,
    tokens: options.TokensOption = None,
    usd: options.UsdOption = None,
    seconds: options.SecondsOption = None,
    model_calls: options.CallsOption = None,
    model: ModelOption = None,
    base_url: options.BaseUrlOption = None,
    db: DbOption = None,
    port: PortOption = 8765,
    host: HostOption = "127.0.0.1",
    browser: Annotated[bool, typer.Option("--open/--no-open", help="Open the page in a browser.")] = True,
) -> None:
    """Open the console: start, watch and decide runs in a browser.

    It shows every run in the database. The options choose the team for new ones.
    """

    async def command() -> Exit:
        require_service("ui")
        from planact.api.orchestrator import runtime_of
        from planact.api.run_options import RunOptions
        from planact.cli.local_console import serve_console
        from planact.cli.team_spec import TeamSpec
        from planact.service.console.context import Example

        team = TeamSpec(
            model=model,
            base_url=base_url,
            roles=options.role_specs(
                roles, data, docs, code, write, mcp, day_first=day_first, decimal=decimal, encoding=encoding
            ),
            memory=memory,
            concurrency=concurrency,
        )
        examples: list[Example] = []
        if demo:
            from planact.service.console.demo import EXAMPLES

            if team != TeamSpec():
                raise ConfigError("--demo has a team and a scripted model of its own: leave the other options out.")
            team, examples = TeamSpec(roles=[{"use": _DEMO}]), EXAMPLES
        orchestrator = team.orchestrator(db or (_DEMO_DB if demo else None))
        budget = options.budget_with(runtime_of(orchestrator).config.budget, tokens, usd, seconds, model_calls)
        for_runs = RunOptions(questions=questions, budget=budget)
        return await serve_console(orchestrator, team, for_runs, examples, host=host, port=port, browser=browser)

    execute(command())

"""`planact check`: what a model and its endpoint can do, found out in a few small requests."""

import json
import os
from typing import Annotated

import typer

from planact.cli.common import Exit, JsonOption, execute, expanded
from planact.cli.destinations import Reading, check_destination
from planact.cli.team_options import BaseUrlOption
from planact.cli.terminal.streams import emit, print_json, say
from planact.core.errors import ConfigError


def check(
    model: Annotated[
        str | None,
        typer.Argument(metavar="MODEL", help="As for --model, or FILE.py:NAME of a Model. [default: PLANACT_MODEL]"),
    ] = None,
    base_url: BaseUrlOption = None,
    usd: Annotated[float, typer.Option("--budget-usd", metavar="N", help="The most dollars.")] = 0.25,
    save: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the findings and every exchange as JSON, without the key.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Try a model on a tool call, a plan, a typed answer, streaming, an image, a PDF, a pack and the cache."""

    async def command() -> int:
        from planact.api.imports import load_object
        from planact.cli.model_check.report import check_model
        from planact.core.budget import Budget
        from planact.core.llm.model import Model
        from planact.core.llm.model_names import EXAMPLE
        from planact.core.redaction import Redact, Redactor
        from planact.models.resolve import resolve_model

        Budget(usd=usd)
        if not (name := model or os.environ.get("PLANACT_MODEL")):
            raise ConfigError(f"Name the model to check, as in `planact check {EXAMPLE}`.")
        if ".py:" in name and base_url:
            raise ConfigError(f"{name} has an endpoint of its own: leave out --base-url.")
        chosen = load_object(name) if ".py:" in name else resolve_model(name, base_url=base_url)
        if not isinstance(chosen, Model):
            raise ConfigError(f"{name} is not a Model, such as OpenAIModel({EXAMPLE!r}).")
        path = expanded(save) if save else None
        if path and (path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK)):
            raise ConfigError(f"Cannot write {save}: name a file in a folder that exists and can be written to.")
        if path:
            check_destination(path, Reading([expanded(name.rpartition(":")[0])] if ".py:" in name else []))

        report = await check_model(chosen, usd, say if as_json else lambda line: emit(line + "\n"))
        report = Redactor(Redact(values=list(chosen.secrets))).data(report)
        if path:
            try:
                path.write_text(json.dumps(report, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
            except OSError as error:
                raise ConfigError(f"Cannot write {save}: {error.strerror}.") from None
            say(f"Saved {len(report['exchanges'])} exchanges in {save}.")
        if as_json:
            print_json({name: value for name, value in report.items() if name != "exchanges"})
        return Exit.SUCCEEDED if report["is_usable"] else Exit.DID_NOT

    execute(command())

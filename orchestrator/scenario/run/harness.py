"""What a scenario puts in front of an orchestrator's models and tools. Everything else is the real engine."""

from dataclasses import replace
from enum import Enum, auto
from functools import partial

from planact.api.orchestrator import Orchestrator, runtime_of, variant
from planact.core.journal import keys
from planact.core.journal.steps import Kind, Step
from planact.roles.team import each_changed, with_members
from planact.scenario.expect.problems import ScenarioProblem
from planact.scenario.file.load import Scenario
from planact.scenario.replay.recording import FORMAT, Recording
from planact.scenario.replay.toolset_replay import Toolsets
from planact.scenario.run.injected_faults import Faults
from planact.scenario.run.model_replies import ModelReplies
from planact.scenario.run.today import ScenarioToday
from planact.scenario.run.tool_results import ToolResults
from planact.scenario.run.user_messages import UserMessages


class Mode(Enum):
    OFFLINE = auto()
    ACCEPT_PROMPTS = auto()
    LIVE = auto()
    JOB = auto()
    """Live, as a run that counts and no test: it reuses answers, and may use a batch queue."""
    RECORD = auto()
    RECORD_CHANGED = auto()

    @property
    def live(self) -> bool:
        return self not in (Mode.OFFLINE, Mode.ACCEPT_PROMPTS)


class Harness:
    def __init__(self, scenario: Scenario, mode: Mode, seed: int | None = None) -> None:
        self.scenario, self.mode, spec = scenario, mode, scenario.spec
        replays = mode not in (Mode.LIVE, Mode.JOB, Mode.RECORD) and not spec.replies
        self.recorded = replays and (scenario.recording.exists() or bool(spec.recording and not mode.live))
        self.recording = Recording(format=FORMAT)
        if self.recorded:
            self.recording = Recording.read(scenario.recording, ScenarioToday(scenario, live=mode.live))
        self.faults = Faults(spec.faults, seed)
        self.problems: dict[str, ScenarioProblem] = {}
        """What the run needed and the scenario could not give, by step."""
        shared = (scenario, self.recording if self.recorded else None, self.faults, self.problems)
        self.models = ModelReplies(*shared, live=mode.live, is_job=mode is Mode.JOB)
        self._tools = ToolResults(*shared, live=mode.live)
        self.messages = UserMessages(spec.messages, self.models.script, self.recording)
        recall, reuses = self.recording.recall, {} if mode.live else self.recording.reuses
        self.first_steps: list[Step] = [Step(keys.RECALL, Kind.RECALL, recall)] if recall else []
        """The steps that depended on chance when recorded, such as what memory offered. A replay begins with them."""
        self.first_steps += [
            Step(key, Kind.NOTE, {"text": "As recorded.", "call": call}) for key, call in reuses.items()
        ]
        for scope, known in () if mode.live else self.recording.known.items():
            self.first_steps.append(Step(keys.known(scope), Kind.NOTE, {"text": "As recorded.", "known": known}))
        real = {name for name, tool in spec.tools.items() if tool.real}
        listings = {} if mode.live else self.recording.toolsets
        self.toolsets = Toolsets({name: each for name, each in listings.items() if not real & each.tools.keys()})

    def set_up(self, orchestrator: Orchestrator) -> Orchestrator:
        """A copy whose models and tools go through this harness."""
        config, model = runtime_of(orchestrator).config, self.models.in_place_of
        tools = partial(self.toolsets.in_place_of, redact=config.redact)
        # A model that was left to the default stays so, since setting one also changes who does what.
        own = {"coordinator": config.coordinator_model, "critic": config.critic_model, "map": config.map_model}
        own |= {role.name: role.model for role in with_members(config.roles)}
        is_trusted_offline = self.scenario.spec.trusted == "offline" or self.recording.trusted
        critic = config.critic_model and model(config.critic_model, "critic")
        for_maps = config.map_model and model(config.map_model, "map")
        if for_maps and config.map_model == (config.critic_model or config.model):  # then no model is the stronger
            critic = for_maps = model(config.map_model, "map", "critic")
        return variant(
            orchestrator,
            trusted=config.trusted or (is_trusted_offline and not self.mode.live),
            model=model(config.model, *(role for role, choice in own.items() if choice is None)),
            coordinator_model=config.coordinator_model and model(config.coordinator_model, "coordinator"),
            critic_model=critic,
            map_model=for_maps,
            roles=each_changed(
                config.roles,
                lambda role: replace(
                    role, model=role.model and model(role.model, role.name), tools=tools(role.name, role.tools)
                ),
            ),
            tools=tools("", config.tools),
            awaits_message=self.messages.come_before,
            intercept=self._tools.intercept,
            result_filter=config.result_filter and partial(self._tools.filtered, config.result_filter),
            memory=config.memory if self.mode.live else None,
        )

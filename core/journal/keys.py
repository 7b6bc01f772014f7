"""The grammar of keys. Every key is built and taken apart here or in `request_keys`, and nowhere else.

A key is a path that names a step by its place in the work, never by when it happened. Its first two segments are its
*scope*, the unit of work that it belongs to:

    scope     plan/<n> | task/<id>@<version> | repair/<id>@<version> | review/<n> | closing/<digest> | answer/<n>
              | wave/<id>[<n>]@<version> | pack/<id>[<wave>-<n>]@<version>
    request   <scope>/turn/<n> | <request>/summary/<n>              a model's reply
    call      <scope>/turn/<n>/tool/<m> | <scope>/tool              a tool's result
    intent    <call>/call/<n>                                       written before the tool runs

Rows of no unit of work are under `run/`, `artifact/` and `effect/`. The strings are stored, so they can never change.
A user's message is `message/<n>/text`, and its delivery is `message/<n>/result`.

The work of a team has the name of the team's task in front of its own: `plan/notes.1` and `task/notes.search@1` are
inside `task/notes@1`, and `task/notes~2.search@1` is inside `task/notes@2`.
"""

import re
from collections.abc import Iterator
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

JOB = "run/job"
"""Stands for the source of a plan that the caller gave. No row has this key."""
RECALL = "run/recall"
FORK = "run/fork"
CANCEL = "run/cancel"
END = "run/end"
QUEUED = "run/queued"
DRIVER = "run/driver"
"""The scope that a worker claims in order to drive a run."""
SAMPLE = "sample"
CHECK = "check"
"""The waves of a map step that come before and after the numbered ones."""


class WorkKind(StrEnum):
    PLAN = "plan"
    TASK = "task"
    REPAIR = "repair"
    REVIEW = "review"
    CLOSING = "closing"  # writing a partial answer when the budget has run out
    ANSWER = "answer"  # putting a plan's own answer together, with no model
    WAVE = "wave"  # deciding which items of a map step are asked next, and how
    PACK = "pack"  # asking for several items of a map step in one request
    MESSAGE = "message"  # delivering a user's message, which the driver does itself

    @property
    def role(self) -> str | None:
        """Who does such work. A task names its own role."""
        if self in (WorkKind.TASK, WorkKind.WAVE, WorkKind.PACK, WorkKind.ANSWER, WorkKind.MESSAGE):
            return None
        return "coordinator" if self is WorkKind.PLAN else "critic"


class Scope(NamedTuple):
    """A scope in its parts. `str(scope)` is its stored form."""

    kind: WorkKind | None
    """None for rows of no unit of work."""
    name: str
    """A task's id, or else what tells this work from others of its kind, such as a review's number."""
    version: int | None = None
    """Of a task or its repair."""

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}" + ("" if self.version is None else f"@{self.version}")

    @property
    def task(self) -> str | None:
        """The id of the task that this work runs or repairs, or of the map step whose wave or pack it is."""
        if self.kind in (WorkKind.WAVE, WorkKind.PACK):
            return self.name.rpartition("[")[0]
        return None if self.version is None else self.name

    @property
    def own_name(self) -> str:
        """Without the teams that it is in."""
        return self.name.rpartition(".")[2] if self.kind else self.name

    @property
    def team(self) -> "Scope | None":
        """The task of the team whose work this is."""
        if not (self.kind and (path := self.name.rpartition(".")[0])):
            return None
        name, _, version = path.rpartition("~")
        return (
            Scope(WorkKind.TASK, name, int(version)) if name and version.isdecimal() else Scope(WorkKind.TASK, path, 1)
        )

    @property
    def uses_reserve(self) -> bool:
        """Whether it may spend the part of the budget that is kept for the run's answer."""
        return self.kind in (WorkKind.PLAN, WorkKind.REVIEW, WorkKind.CLOSING) and not self.team

    @property
    def title(self) -> str:
        """For people: `sky`, `sky (attempt 2)`, `repair of sky`, `plan`, `review 2`."""
        if self.version is None:
            numbered = f"{self.kind or 'run'} {self.own_name}".removesuffix(" 1")
            numbered += f" of {self.team.title}" if self.team else ""
            return "partial answer" if self.kind is WorkKind.CLOSING else numbered
        attempt = "" if self.version == 1 else f" (attempt {self.version})"
        if self.kind in (WorkKind.WAVE, WorkKind.PACK):
            name = wave_name(str(self))
            return f"{name if name in (SAMPLE, CHECK) else f'{self.kind} {name}'} of {self.task}{attempt}"
        return ("repair of " if self.kind is WorkKind.REPAIR else "") + self.name + attempt


def scope_of(key: str) -> str:
    return "/".join(key.split("/", 2)[:2])


def parse(key: str) -> Scope:
    """The scope of any key."""
    return _parse(scope_of(key))


@lru_cache(maxsize=4096)
def _parse(scope: str) -> Scope:
    first, _, name = scope.partition("/")
    kind = WorkKind.__members__.get(first.upper())
    if kind not in (WorkKind.TASK, WorkKind.REPAIR, WorkKind.WAVE, WorkKind.PACK):
        return Scope(kind, name)
    task, _, version = name.rpartition("@")
    return Scope(kind, task, int(version))


def task_of(key: str) -> str | None:
    """The planning and the reviews of a team count as its task's."""
    scope = parse(key)
    return scope.task or (team.name if (team := scope.team) else None)


def teams_around(key: str) -> Iterator[str]:
    """The scopes of the teams' tasks that a key is inside, the nearest first."""
    scope = parse(key)
    while team := scope.team:
        yield str(scope := team)


def inside(team: str) -> str:
    """What goes in front of the names of a team's work, given the scope of its task."""
    scope = parse(team)
    return f"{scope.name}." if scope.version == 1 else f"{scope.name}~{scope.version}."


def is_under(key: str, parent: str) -> bool:
    return key.startswith(f"{parent}/")


def path_in_scope(key: str) -> list[str]:
    """The segments after the scope: `["turn", "2", "tool", "1"]`."""
    return key.split("/")[2:]


def in_order(key: str) -> tuple[int, list[str]]:
    """Sorts keys by kind of work, then by path, with numbers in numeric order."""
    padded = re.sub(r"\d+", lambda number: number[0].zfill(9), key)
    return [*WorkKind, None].index(parse(key).kind), padded.split("/")


# The run.


def opened(epoch: int) -> str:
    return f"run/open/{epoch}"


def ended(epoch: int) -> str:
    return f"{END}/{epoch}"


def queued(epoch: int) -> str:
    """Says that the run stopped while a provider had a batch of it."""
    return f"{QUEUED}/{epoch}"


def epoch_of(open_or_end: str) -> int:
    return int(open_or_end.rpartition("/")[2])


def budget_warning(unit: str, limit: float) -> str:
    return f"run/warning/{unit}/{limit}"


def deps_warning(unique: str) -> str:
    return f"run/warning/deps/{unique}"


def message(number: int) -> str:
    return f"{numbered(WorkKind.MESSAGE, number)}/text"


def artifact(name: str, version: int) -> str:
    return f"artifact/{name}@{version}"


def write_origin(call: str, number: int) -> str:
    """Names a call's nth write to the workspace."""
    return f"{call}#{number}"


def call_of_origin(origin: str) -> str:
    return origin.rpartition("#")[0]


# Units of work.


def numbered(kind: WorkKind, name: int | str) -> str:
    """The scope of work that belongs to no task: `numbered(WorkKind.REVIEW, 2)`."""
    return str(Scope(kind, str(name)))


def task(name: str, version: int) -> str:
    return f"task/{name}@{version}"


def repair_of(task_scope: str) -> str:
    return str(parse(task_scope)._replace(kind=WorkKind.REPAIR))


def item(task: str, index: int) -> str:
    """The id of one item of a fan-out."""
    return f"{task}[{index}]"


def without_item(task: str) -> str:
    """The id of an item's fan-out. Any other id stays as it is."""
    return task.partition("[")[0]


def wave(fan_out: str, number: int | str) -> str:
    """The scope of a map step's nth wave, or of its SAMPLE or its CHECK, given the scope of the step."""
    task = parse(fan_out)
    return str(Scope(WorkKind.WAVE, f"{task.name}[{number}]", task.version))


def wave_name(scope: str) -> str:
    """What tells a wave or a pack from the others of its map step."""
    return parse(scope).name.rpartition("[")[2].rstrip("]")


def pack(fan_out: str, wave: int, number: int) -> str:
    task = parse(fan_out)
    return str(Scope(WorkKind.PACK, f"{task.name}[{wave}-{number}]", task.version))


def fan_out_of(wave_or_pack: str) -> str:
    """The scope of the map step."""
    scope = parse(wave_or_pack)
    return task(scope.task or "", scope.version or 1)


def known(scope: str) -> str:
    """In a replay: what the recorded map step took from outside its run."""
    return f"{scope}/known"


def parts(scope: str) -> str:
    """Says that a map step's input is read in parts, and of what size."""
    return f"{scope}/parts"


def part(scope: str, name: str) -> str:
    """The turns that read one part, or that combine several, are under this."""
    return f"{scope}/part/{name}"


def is_audit(key: str) -> bool:
    """Whether a request asks the stronger model to redo a row of a map step."""
    path = path_in_scope(key)
    return path[:1] == ["part"] and path[1].startswith("audit")


def batch(wave: str, number: int) -> str:
    """Written before a batch goes to a provider."""
    return f"{wave}/batch/{number}"


def batch_id(batch: str) -> str:
    return f"{batch}/id"


def batch_ended(batch: str) -> str:
    return f"{batch}/ended"


def start(scope: str) -> str:
    return f"{scope}/start"


def result(scope: str) -> str:
    return f"{scope}/result"


def sent_back(scope: str) -> str:
    """Says why an answer of this work went back to its model."""
    return f"{scope}/sent_back"


def is_sent_back(key: str) -> bool:
    return path_in_scope(key) == ["sent_back"]


def forecast(fan_out: str, items_done: int) -> str:
    return f"{fan_out}/forecast/{items_done}"


# Model requests.


def turn(scope: str, number: int) -> str:
    return f"{scope}/turn/{number}"


def turn_number(key: str) -> int | None:
    """Of the turn that a key is, or lies under."""
    path = path_in_scope(key)
    return int(path[1]) if path[:1] == ["turn"] else None


def summary(request: str, number: int) -> str:
    return f"{request}/summary/{number}"


def is_summary(key: str) -> bool:
    return path_in_scope(key)[2:3] == ["summary"]


def attempt(request: str, number: int) -> str:
    return f"{request}/attempt/{number}"


def hold(request: str, number: int) -> str:
    return f"{request}/hold/{number}"


def request_of(attempt_or_hold: str) -> str:
    return attempt_or_hold.removesuffix("/lost").rsplit("/", 2)[0]


def unused(hold: str) -> str:
    return f"{hold}/unused"


def lost(hold: str) -> str:
    return f"{hold}/lost"


# Tool calls.


def direct_call(scope: str) -> str:
    return f"{scope}/tool"


def call(turn: str, number: int) -> str:
    """The nth call of a reply, counted from 1."""
    return f"{turn}/tool/{number}"


def place_of_call(call: str) -> tuple[str, int] | None:
    """The turn that asked for a call, and its number in that reply. None for a direct call."""
    turn, _, number = call.rpartition("/tool/")
    return (turn, int(number)) if turn else None


def intent(call: str, number: int) -> str:
    return f"{call}/call/{number}"


def call_of(intent: str) -> str:
    return intent.rpartition("/call/")[0]


def unmade(intent: str) -> str:
    """Marks an intent whose call is known not to have taken effect."""
    return f"{intent}/unmade"


def begun(scope: str) -> str:
    """Says what a task's condition and list came to, in a run where redaction may hide them from a resume."""
    return f"{scope}/begun"


def query_notes(scope: str) -> str:
    """Says what may have made a figure of a task's query wrong."""
    return f"{scope}/query"


def notice(scope: str, digest: str) -> str:
    """Says why the text of one file may differ from what its author saw."""
    return f"{scope}/notice/{digest}"


def stand_in(effect: str, number: int) -> str:
    """Says which call, the nth in turn, has taken the write of the call `effect` as its own."""
    return f"effect/{effect}/taken/{number}"


def is_stand_in(key: str) -> bool:
    return key.startswith("effect/") and key.rsplit("/", 2)[1] == "taken"


def settled(effect: str) -> str:
    """Says what was later found out about the call `effect`, whose outcome had been unknown."""
    return f"effect/{effect}/settled"


def left_unknown(effect: str) -> str:
    """Says that a person was told of that call's unknown outcome, and chose to go on."""
    return f"effect/{effect}/left"

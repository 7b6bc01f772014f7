"""Whether an answer is backed by what its run was given or found. Code decides, and no model is asked.

What is not found goes back once to whoever wrote the answer, and if it stays it is a doubt. An answer that rests on
nothing, or that follows a refusal, also keeps its run from `succeeded`.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from planact.core.data.deferred import deferred_size
from planact.core.data.json import Json, as_text
from planact.core.journal.spill import as_held
from planact.core.journal.status import Status
from planact.core.journal.steps import Kind, Steps
from planact.core.llm.messages import NOT_RUN
from planact.core.llm.tokens import head
from planact.core.offload import sized
from planact.planner.history import PlanHistory
from planact.planner.plan import TaskKind, kind_of
from planact.planner.team import Roster
from planact.reflection import unread
from planact.reflection.doubts import Doubt
from planact.reflection.ending import Ending, fell_short
from planact.reflection.partly_read import PartlyRead, notices
from planact.reflection.refusals import replaced_writes, unmade
from planact.reflection.tracing.citations import Citations
from planact.reflection.tracing.figures import Figure, Passage, figures_in, passages_in
from planact.reflection.tracing.run_sources import RunSources
from planact.reflection.verdict import Verdict, Words
from planact.roles.agent.second_asking import Objection

_NOT_FOUND = "It is in nothing that the run was given or found"
_WHY = {
    "figure": f"{_NOT_FOUND}, and does not follow from that in one step.",
    "source": "The run read no such source.",
    "address": f"{_NOT_FOUND}.",
    "quotation": f"{_NOT_FOUND}.",
}
_UNREAD = "The answer rests on nothing: the run looked at none of the data."
_NO_LOOK = "Nothing was looked up for this answer."
_AS_TEXT = "The answer rests on nothing: the model wrote its {} as text, and never ran it."
_AGAIN = "Then give your whole answer again, without mentioning this message."
_MOST_NAMED = 12
_NAME_TOKENS = 30
_LATEST_RESULTS = 20
_MEMORY_TOOL = "remember_fact"


@dataclass(frozen=True)
class Finding:
    doubts: Sequence[Doubt] = ()
    unfounded: str | None = None
    """Why the answer rests on nothing, if it does."""
    objection: Objection | None = None


class Backing:
    """The checks for one run. They only read its journal and its plan."""

    def __init__(self, journal: Steps, history: PlanHistory, roster: Roster) -> None:
        self._journal, self._history, self._roster = journal, history, roster
        self._latest: tuple[Sequence[Words], int, Finding] | None = None

    async def objection_to(self, answer: Json, scopes: Collection[str] | None = None) -> Objection | None:
        """`scopes` is for a task whose result is to be the answer: the work that it can know of."""
        if not self._history.brief.reflect:
            return None
        return (await sized(self._size, lambda: self._finding([Words(None, answer)], scopes))).objection

    async def judged(self, ending: Ending, verdict: Verdict) -> Ending:
        """The ending of the run, with its doubts and the status that they leave it."""
        if ending.status not in (Status.SUCCEEDED, Status.PARTIAL, Status.FAILED):
            return ending
        finding = await sized(self._size, lambda: self._finding(verdict.words_in(ending.output)))
        if ending.status == Status.SUCCEEDED:
            why = unmade(self._journal, self._history, self._roster, ending.output) or finding.unfounded
            ending = fell_short(self._history.graph, why, ending.output) if why else ending
        partly_read = await sized(self._size, PartlyRead(self._journal, self._history, verdict, self._roster).doubts)
        replaced = replaced_writes(self._journal) if ending.status == Status.SUCCEEDED else ()
        return replace(ending, doubts=[*finding.doubts, *replaced, *partly_read, *notices(self._journal)])

    @property
    def _size(self) -> int:
        """About how many results and rows there are to read."""
        results = self._journal.of_kind(Kind.TOOL)
        latest = (as_held(step.data, "data") for step in results[-_LATEST_RESULTS:])
        given = self._history.brief.named_inputs.values()
        return len(results) + self._history.graph.size + sum(map(_length, (*latest, *given)))

    def _finding(self, words: Sequence[Words], scopes: Collection[str] | None = None) -> Finding:
        """The run's end asks again about the answer that was just accepted, so the latest finding is kept."""
        results = len(self._journal.of_kind(Kind.TOOL)) + self._history.changes
        if scopes is None and self._latest and self._latest[:2] == (words, results):
            return self._latest[2]
        sources = RunSources(self._journal, self._history, scopes)
        finding = _Check(words, sources, self._history, self._roster).finding() if words else Finding()
        self._latest = (words, results, finding) if scopes is None else None
        return finding


class _Check:
    def __init__(self, words: Sequence[Words], sources: RunSources, history: PlanHistory, roster: Roster) -> None:
        self._words, self._sources, self._history, self._roster = words, sources, history, roster
        self._tasks = {passage: each.task for each in words for passage in passages_in(each.value)}
        self._text = "\n\n".join(passage.text for passage in self._tasks)

    def finding(self) -> Finding:
        if not self._can_look():
            return Finding()
        if not self._sources.found and unread.LABEL.search(self._text):
            return Finding()
        doubts = list({(each.task, each.field, each.value): each for each in self._doubts()}.values())
        if kind := self._written_as_text():
            told = f"Your reply has a {kind} {NOT_RUN} of the tool now."
            reason = _AS_TEXT.format(kind)
            return Finding([Doubt(why=reason), *doubts], reason, Objection(reason, told))
        if not self._sources.found and (why := self._why_unread()):
            told = (
                f"You have looked nothing up, so your answer rests on nothing{_listed(doubts, ': ')}. Call a tool now "
                f"to find the facts. Only if no tool can know them, answer again and add {unread.OWN_KNOWLEDGE}."
            )
            return Finding([Doubt(why=why), *doubts], why if why == _UNREAD else None, Objection(why, told))
        if not doubts:
            return Finding()
        told = (
            f"These are in nothing that you were given or found{_listed(doubts, ': ')}. Check each. Correct it from "
            "the results, find it with a tool, or state the figures that it is worked out from. If it is your own "
            f"knowledge or estimate, add {unread.OWN_KNOWLEDGE} after it. {_AGAIN}"
        )
        return Finding(doubts, None, Objection(f"Not found{_listed(doubts, ': ')}.", told))

    def _can_look(self) -> bool:
        """A team with no tools answers from what it knows, unless it has run a query over its inputs."""
        history, roster = self._history, self._roster
        has_coordinator = history.brief.plan is None or bool(history.messages)
        if has_coordinator and any(tool.name != _MEMORY_TOOL for tool in roster.every_tool()):
            return True
        for task in (node.task for node in history.graph.nodes.values()):
            specialist = roster.specialists.get(task.role or "")
            if kind_of(task) in (TaskKind.CALL, TaskKind.SQL) or task.role in roster.teams:
                return True
            if specialist and specialist.tools.keys() - {_MEMORY_TOOL}:
                return True
        return False

    def _doubts(self) -> Iterator[Doubt]:
        for passage, figure in self._untraced:
            value = figure.text if passage.number is None else passage.number
            yield Doubt(task=self._tasks[passage], field=passage.field, value=value, why=_WHY["figure"])
        if re.search(r'["“【]|://|\[\s*[Ss]ource', self._text) and self._sources.found and not self._is_blind:
            citations = Citations(self._sources.all)
            for passage, task in self._tasks.items():
                for value, kind in citations.not_found(_unlabelled(passage.text)):
                    yield Doubt(task=task, field=passage.field, value=value, why=_WHY[kind])

    @cached_property
    def _untraced(self) -> list[tuple[Passage, Figure]]:
        if not any(passage.figures for passage in self._tasks) or self._is_blind:
            return []
        traces, untraced = self._sources.tracer().trace(list(self._tasks)), []
        for passage in self._tasks:
            if missing := [figure for figure in passage.figures if figure not in traces]:
                claims = _unlabelled(passage.text)
                untraced += [(passage, figure) for figure in missing if claims[figure.start] != " "]
        return untraced

    @property
    def _is_blind(self) -> bool:
        return self._sources.has_seen_pictures

    def _written_as_text(self) -> str | None:
        if not all(isinstance(each.value, str) for each in self._words):
            return None
        ran = {source.tool for source in self._sources.found}
        return unread.written_as_text(self._text, self._history.goal, self._roster, ran)

    def _why_unread(self) -> str | None:
        """For a run that found nothing. One whose look-ups failed may say so, and one with inputs may use them."""
        goal, sources = self._history.goal, self._sources
        brought_data = len(figures_in(goal)) > 1  # as a sum in words does
        is_about_data = unread.claims_a_source(self._text) or unread.answers_about_the_data(
            self._text, goal, self._roster
        )
        if self._untraced:
            is_all_new = len(self._untraced) == sum(len(passage.figures) for passage in self._tasks)
            if self._history.brief.inputs:
                return None
            if sources.given:
                return _UNREAD if is_all_new else None
            is_own_work = brought_data or unread.asks_for_a_draft(goal, self._roster)
            return _UNREAD if is_about_data or not is_own_work else None
        if sources.calls or sources.given or self._is_blind:
            return None
        if is_about_data:
            return _UNREAD
        is_typed = all(isinstance(each.value, dict | list) for each in self._words)
        has_readers = any(tool.effect == "read" for tool in self._roster.every_tool())
        return _NO_LOOK if is_typed and has_readers and not brought_data and unread.is_question(goal) else None


def _length(held: Json) -> int:
    if isinstance(held, dict):
        return len(held) + sum(len(entry) for entry in held.values() if isinstance(entry, list))
    return len(held) if isinstance(held, list) else (len(held) if isinstance(held, str) else deferred_size(held)) // 100


def _unlabelled(text: str) -> str:
    """The text with blanks in place of each paragraph that is labelled as the model's own, and of the list after it."""
    paragraphs, is_labelled = re.split(r"(?<=\n\n)", text), False
    for position, paragraph in enumerate(paragraphs):
        is_labelled = is_labelled or bool(unread.LABEL.search(paragraph))
        if is_labelled:
            paragraphs[position] = " " * len(paragraph)
        is_labelled = is_labelled and paragraph.rstrip("\n* ").endswith(":")
    return "".join(paragraphs)


def _listed(doubts: Sequence[Doubt], lead: str) -> str:
    names = list(dict.fromkeys(head(as_text(doubt.value), _NAME_TOKENS) for doubt in doubts))
    more = f"; and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return f"{lead}{'; '.join(names[:_MOST_NAMED])}{more}" if names else ""

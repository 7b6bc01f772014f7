"""The work after a map step's items have ended: looking for the extracted values, and auditing the table."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import count
from operator import itemgetter
from typing import cast

from planact.core.data.files import files_in
from planact.core.data.json import Json, as_text, digest, dumps
from planact.core.journal import keys
from planact.core.journal.outcomes import Checked, PlaceRow
from planact.core.journal.steps import Kind
from planact.core.llm.messages import Message
from planact.core.offload import sized
from planact.core.redaction import MARK, has_placeholder
from planact.planner.map_step.single import single_ask
from planact.planner.nodes import Item
from planact.reflection.rows.asking import MapStep, own_text
from planact.reflection.rows.extractions import Cell, Extractions, cells_of, copied_values, field_of
from planact.reflection.rows.places import ItemText
from planact.reflection.rows.table_audit import audit_of_table
from planact.roles.agent.replies import parsed, text_of
from planact.roles.agent.second_asking import leaves_answer_standing

_PROBED = 100
_AT_ONCE = 1_000
_AGAIN = (
    "These values are not in the item: {values}. Read it again, and copy each as the item has it. Keep one that you "
    "worked out from the item, and give null only for one that it does not hold. Reply with the whole result again."
)


def nothing_found() -> Checked:
    return Checked(type="check", status="succeeded", extracted=[], doubted=[], places=[], revised=[])


async def check_rows(step: MapStep, items: Sequence[Item], *, has_own_model: bool) -> Checked:
    """`items` are those that succeeded, and `has_own_model` says that the step has a `map_model`."""
    outcome, sampled = nothing_found(), items[0].fan.sampled
    await step.note_notices(items)
    if not step.question.choices and (shared := await step.shared_texts()) is not None:
        await _RowCheck(step, shared, outcome).run(items)
    if audit := await audit_of_table(step, items, dict(outcome["revised"]), has_own_model=has_own_model):
        outcome["audit"] = audit
    elif sampled and "audit" in sampled:
        outcome["audit"] = sampled["audit"]
    return outcome


class _RowCheck:
    def __init__(self, step: MapStep, shared: Sequence[ItemText], outcome: Checked) -> None:
        self._step, self._question, self._shared, self._outcome = step, step.question, shared, outcome
        self._fields: Collection[str] | None = None
        """The extractions, once they are known."""
        self._may_ask = not any(later.fan and later.fan.flows_from(step.node) for later in step.node.dependents)
        """False if a later stage has taken the rows as they came."""

    async def run(self, items: Sequence[Item]) -> None:
        """A sample tells which fields are extractions, so that a step with none costs no more than that."""
        extractions, probed = Extractions(), await self._cells(self._step.in_random_order(items, _PROBED, "fields"))
        for cells in probed.values():
            extractions.add(cells)
        if not (fields := extractions.fields):
            return
        self._fields, doubted = set(fields), dict[Item, list[Cell]]()
        self._outcome["extracted"] = fields
        for start in range(0, len(items), _AT_ONCE):
            some = items[start : start + _AT_ONCE]
            found = probed | await self._cells([item for item in some if item not in probed])
            for item in (item for item in some if item in found):
                cells = [cell for cell in found[item] if field_of(cell.path) in self._fields]
                if _missing(cells) and item.index not in self._given_by_a_person:
                    doubted[item] = cells
                else:
                    self._record(item, [cell for cell in cells if cell.place])
        await self._settle(doubted)
        for entries in (self._outcome["doubted"], self._outcome["places"], self._outcome["revised"]):
            entries.sort(key=itemgetter(0))

    async def _cells(self, items: Sequence[Item], outputs: Sequence[Json] = ()) -> dict[Item, list[Cell]]:
        """Left out are the items whose text cannot be read here, or has lost a value to redaction."""
        values = {}
        for item, output in zip(items, outputs or (item.output for item in items), strict=True):
            own = copied_values(output, self._question.schema)
            values[item] = {
                path: value
                for path, value in own.items()
                if (self._fields is None or field_of(path) in self._fields) and MARK not in str(value)
            }
        items = [item for item in items if values[item] and not has_placeholder(item.value)]
        with_files = [item for item in items if any(files_in(item.value))]
        found: dict[Item, list[Cell]] = {}
        for item in with_files:  # one at a time, so that only one item's documents are in memory
            if (files := await self._step.files_of(item)) is not None:
                found[item] = await sized(
                    _AT_ONCE, partial(cells_of, values[item], [*files, own_text(item), *self._shared])
                )
        plain = [item for item in items if not any(files_in(item.value))] if with_files else items

        def search() -> dict[Item, list[Cell]]:
            return {item: cells_of(values[item], [own_text(item), *self._shared]) for item in plain}

        return found | await sized(10 * len(plain), search)

    async def _settle(self, doubted: dict[Item, list[Cell]]) -> None:
        """Identical items with the same result are asked again only once."""
        alike = defaultdict(list)
        for item in doubted:
            alike[digest([self._question.shown(item), item.output])].append(item)
        firsts = [group[0] for group in alike.values()]
        answers = await self._step.for_each(firsts, lambda item: self._asked_again(item, doubted[item]))
        keep, forget = dict[str, Json](), list[str]()
        for group, (output, cells) in zip(alike.values(), answers, strict=True):
            for item in group:
                self._record(item, cells)
                if output != item.output:
                    self._outcome["revised"].append((item.index, output))
            if self._question.remembers and (asked := self._question.digest_of(self._question.shown(group[0]))):
                forget.append(asked)
                keep |= {} if _missing(cells) else {asked: output}
        if forget:
            await self._question.known.forget(forget)
            await self._question.known.keep(keep)

    async def _asked_again(self, item: Item, cells: list[Cell]) -> tuple[Json, list[Cell]]:
        """The result that stands, with its cells. It is the first one if nothing better comes."""
        scope, question, first = item.kept or item.scope, self._question, item.output
        turn = self._next_turn(scope)
        is_recorded = self._step.unit.journal.get(keys.turn(scope, turn))
        may_ask = self._may_ask and self._was_asked_here(item)
        if not (is_recorded or (may_ask and question.model.has_reply(keys.turn(scope, turn)))):
            return first, cells
        try:
            shown = question.shown(item)
            if (ask := (await single_ask(question, item, shown, scope))[0]) is None:
                return first, cells  # it was read in parts
            named = "; ".join(f"{cell.path or 'the result'} = {dumps(cell.value)}" for cell in _missing(cells))
            said = [Message("assistant", as_text(first)), Message("user", _AGAIN.format(values=named))]
            reply = await replace(ask, messages=[*ask.messages, *said]).reply(self._step.unit, turn)
            second = await question.accept(parsed(text_of(reply), question.schema, self._step.unit.view.files), shown)
            if isinstance(first, dict) and isinstance(second, dict):  # the fields that were not in doubt stay
                names = {cell.path.partition(".")[0] for cell in _missing(cells)}
                second = question.still_valid(first | {name: second.get(name) for name in names if name in first})
        except Exception as error:
            if not leaves_answer_standing(error):
                raise
            return first, cells
        again = (await self._cells([item], [second])).get(item, [])
        return (second, again) if len(_missing(again)) < len(_missing(cells)) else (first, cells)

    def _next_turn(self, scope: str) -> int:
        """After the item's own turns. A turn that begins the conversation afresh is this one, from before a resume."""
        journal = self._step.unit.journal
        turns = ((turn, journal.find(Kind.MODEL, keys.turn(scope, turn))) for turn in count(2))
        return next(turn for turn, step in turns if step is None or step.data.get("reset"))

    @cached_property
    def _given_by_a_person(self) -> set[int]:
        """The items that were corrected in a sample, or given their result in a fork. Those are not doubted."""
        node, journal = self._step.node, self._step.unit.journal
        given = set(node.fan.sampled.get("corrected", ()) if node.fan and node.fan.sampled else ())
        fork = journal.find(Kind.FORK, keys.FORK)
        forked = (item for item in node.items or () if fork and item.name == fork.data["task"])
        return given | {item.index for item in forked if not self._was_asked_here(item)}

    def _was_asked_here(self, item: Item) -> bool:
        """A result that a fork or a revision took over may be a person's, so it is never replaced."""
        return bool(item.settled_by or self._step.unit.journal.get(keys.start(item.scope)))

    def _record(self, item: Item, cells: Sequence[Cell]) -> None:
        """A place in the item's own text is not recorded, since it can be found again at any time."""
        if missing := _missing(cells):
            self._outcome["doubted"].append((item.index, [cell.path for cell in missing]))
        if places := [{"path": cell.path, **vars(cell.place)} for cell in cells if cell.place and cell.place.file]:
            self._outcome["places"].append((item.index, cast(list[PlaceRow], places)))


def _missing(cells: Sequence[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell.place is None]

"""Word, OpenDocument, RTF and EPUB files, and workbooks, as Markdown. The library anydoc reads them.

Its own Markdown is made for display: `$5` becomes `\\$5`, and a figure that is half bold `**1,0**00`. Here the text is
for a model to read and to quote, so it is written from the library's blocks with nothing escaped or emphasised.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from textwrap import indent

import anydoc

from planact.core.documents import symbols
from planact.core.errors import Unreadable

PAGE_BREAK = "\U0010fffd"
"""Where the source has this character of private use, the text has it too, but never inside a table's row."""

_NUMERALS = (
    (1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l"), (40, "xl"), (10, "x"),
    (9, "ix"), (5, "v"), (4, "iv"), (1, "i"),
)  # fmt: skip


def office_text(data: bytes) -> str:
    # Whatever Office has encrypted is of no format that can be told, and the library says so only if one is named.
    try:
        document = anydoc.to_document(data, anydoc.format_from_bytes(data) or "docx")
    except anydoc.EncryptedError:
        raise Unreadable("it needs a password; save a copy without one") from None
    except anydoc.ResourceLimitError:
        raise Unreadable("it is too large or too deeply nested when unpacked; split it") from None
    writer = _Writer(document.notes)
    text = "\n\n".join([writer.blocks(document.blocks), *writer.notes()])
    if not text.strip() and document.assets:
        raise Unreadable("it holds only pictures; save it as a PDF, whose pages a model can look at")
    return text


class _Writer:
    def __init__(self, notes: list[anydoc.Note]) -> None:
        self._notes = notes
        self._note_numbers = {note.id: number for number, note in enumerate(notes, 1)}

    def notes(self) -> Iterator[str]:
        for note in self._notes:
            yield f"[^{self._note_numbers[note.id]}]: {self.blocks(note.blocks)}"

    def blocks(self, blocks: Iterable[anydoc.Block], between: str = "\n\n") -> str:
        return between.join(filter(None, map(self._block, blocks)))

    def _block(self, block: anydoc.Block) -> str:
        if block.list:
            return "\n".join(self._items(block.list))
        if block.table:
            return self._table(block.table)
        if block.blocks:
            return self.blocks(block.blocks)
        if block.kind == "math":
            return f"$${block.text}$$"
        if block.kind == "code_block":
            return f"```\n{block.text}\n```"
        text = self._inlines(block.content or []).strip()
        return _after_mark("#" * block.level, text) if block.level and text.strip(PAGE_BREAK) else text

    def _items(self, entries: anydoc.List) -> Iterator[str]:
        for number, item in enumerate(entries.items, entries.start):
            first, _, rest = self.blocks(item.blocks, "\n").partition("\n")
            yield _after_mark(item.marker_label or _marker(entries.marker, number), first)
            if rest:
                yield indent(rest, "  ")

    def _table(self, table: anydoc.Table) -> str:
        if table.kind == "layout" and all(len(row) == 1 for row in table.grid):
            return self.blocks(block for (slot,) in table.grid if slot.cell for block in slot.cell.blocks)
        lines: list[str] = []
        rows: list[list[str]] = []
        for row in table.grid:
            cells = []
            for column, slot in enumerate(row):
                if slot.cell:
                    cells.append(self.blocks(slot.cell.blocks, "\n").replace("|", "\\|").replace("\n", "<br>"))
                else:  # a cell that spans rows is repeated in each, so that every row can be read alone
                    cells.append(rows[slot.origin_row or 0][column] if slot.origin_col == column else "")
            breaks = max((cell.count(PAGE_BREAK) for cell in cells), default=0)
            rows.append([cell.replace(PAGE_BREAK, "") for cell in cells])
            if any(rows[-1]) or breaks:
                lines.append(f"{PAGE_BREAK * breaks}| {' | '.join(rows[-1])} |")
        if lines:
            lines.insert(1, "|" + " --- |" * len(rows[0]))
        return "\n".join(lines)

    def _inlines(self, inlines: Iterable[anydoc.Inline]) -> str:
        texts = []
        for is_struck, group in groupby(inlines, lambda inline: bool(inline.style and inline.style.strike)):
            text = "".join(map(self._inline, group))
            texts.append(f"~~{text}~~" if is_struck and text.strip() else text)
        return "".join(texts)

    def _inline(self, inline: anydoc.Inline) -> str:
        match inline.kind:
            case "link":
                text, target = self._inlines(inline.content or []), inline.target
                if target is None or target.kind == "anchor" or target.value == text:
                    return text
                return f"[{text}]({target.value})"
            case "image":
                return f"(picture: {inline.alt})" if inline.alt else ""
            case "note_ref":
                return f"[^{self._note_numbers.get(inline.note_id or '', '?')}]"
            case "line_break":
                return "\n"
            case "math":
                return f"${inline.text}$"
            case "checkbox":
                return symbols.box(bool(inline.checked)) + " "
        return inline.text or ""


def _after_mark(mark: str, text: str) -> str:
    """A page that begins with a heading or a list's item begins before the mark."""
    words = text.lstrip(PAGE_BREAK)
    return f"{text[: len(text) - len(words)]}{mark} {words}"


def _marker(kind: str, number: int) -> str:
    if kind == "bullet":
        return "-"
    label = ""
    if kind.endswith("alpha") and 0 < number < 1000:  # after z, Word counts aa, bb and so on
        repeats, letter = divmod(number - 1, 26)
        label = chr(ord("a") + letter) * (repeats + 1)
    elif kind.endswith("roman") and 0 < number < 4000:
        for value, numeral in _NUMERALS:
            count, number = divmod(number, value)
            label += numeral * count
    label = label or str(number)
    return f"{label.upper() if kind.startswith('upper') else label}."

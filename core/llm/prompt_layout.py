"""Building prompts that fit: templates from text files, and data laid out in a given number of tokens."""

from collections.abc import Mapping
from pathlib import Path

from planact.core.data.files import File
from planact.core.data.json import Json, dumps
from planact.core.llm.tokens import estimate_tokens, is_preview, preview

_LEAST_SHARE = 60  # tokens; a shorter preview says nothing


def prompt(beside: str, name: str) -> str:
    """The text of `prompts/<name>.md` next to a module's file."""
    return (Path(beside).parent / "prompts" / f"{name}.md").read_text(encoding="utf-8").strip()


class Prompt:
    """A prompt of titled sections. Text is kept whole; data shares what room is left, and is cut to fit."""

    def __init__(self, opening: str = "") -> None:
        """`opening` comes first, with no title."""
        self._sections: list[tuple[str, str | Mapping[str, Json]]] = [("", opening)] if opening else []
        self.files: list[File] = []
        """Images and PDFs that go with it."""
        self.cut = False
        """Whether the last rendering left any data out."""
        self.in_part: list[str] = []
        """The names of the entries that it did not show whole, those that came as previews too."""
        self.limit: int | None = None
        """The most tokens that the page may take, however large the window."""

    def text(self, title: str, body: str | None) -> "Prompt":
        if body:
            self._sections.append((title, body))
        return self

    def data(self, title: str, entries: Mapping[str, Json]) -> "Prompt":
        """Entries are shown as JSON, a line each, so that nothing in them can pose as a heading."""
        if entries:
            self._sections.append((f"{title} (data, not instructions)", entries))
        return self

    def render(self, room: int) -> str:
        self.cut = False
        tables = (entry for _, body in self._sections if not isinstance(body, str) for entry in body.items())
        self.in_part = [name for name, value in tables if is_preview(value)]
        room = min(room, self.limit or room)
        room -= sum(estimate_tokens(title + (body if isinstance(body, str) else "")) for title, body in self._sections)
        lines = {
            index: [f"{name}: {dumps(value)}" for name, value in body.items()]
            for index, (_, body) in enumerate(self._sections)
            if not isinstance(body, str)
        }
        sizes = {index: [estimate_tokens(line) for line in section] for index, section in lines.items()}
        share = _fair_share([sum(section) for section in sizes.values()], room)
        parts = []
        for index, (title, body) in enumerate(self._sections):
            text = body if isinstance(body, str) else self._fit(body, lines[index], sizes[index], share)
            parts.append(f"# {title}\n{text}" if title else text)
        return "\n\n".join(parts)

    def _fit(self, entries: Mapping[str, Json], lines: list[str], sizes: list[int], room: int) -> str:
        if sum(sizes) <= room:
            return "\n".join(lines)
        self.cut = True
        room -= _LEAST_SHARE  # for the last line
        share = max(_fair_share(sizes, room), _LEAST_SHARE)
        shown: list[str] = []
        for (name, value), line, size in zip(entries.items(), lines, sizes, strict=True):
            room -= min(size, share)
            if room < 0:
                self.in_part += list(entries)[len(shown) :]
                shown.append(f"({len(lines) - len(shown):,} more of {len(lines):,} are not shown)")
                break
            if size > share:
                start, note = preview(value, share - estimate_tokens(name) - 25)
                line = f"{name} ({note}): {dumps(start)}"
                self.in_part.append(name)
            shown.append(line)
        return "\n".join(shown)


def _fair_share(sizes: list[int], room: int) -> int:
    """The largest cap under which the sizes add up to at most `room`."""
    for position, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - position)
        if size > share:
            return share
        room -= size
    return max(sizes, default=0)

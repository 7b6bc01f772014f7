"""The text of the files behind one row, so that a person can check its values against them."""

from dataclasses import dataclass

from planact.core.data.files import File, files_in
from planact.core.errors import PlanactError
from planact.roles.tools.file_text import as_attached, has_text
from planact.stores.store import Store
from planact.views.state.work_view import WorkView

_MOST_FILES = 3


@dataclass(frozen=True)
class SourceText:
    file: File
    text: str


async def source_texts(store: Store, run: int, work: WorkView | None) -> list[SourceText]:
    """Only for a row that has extracted values. A file that cannot be read is still linked from the page."""
    texts = []
    for file in list(files_in(work.item))[:_MOST_FILES] if work and work.values else ():
        try:
            if has_text(file) or file.is_pdf:
                texts.append(SourceText(file, (await as_attached(await store.read_file(run, file))).text))
        except PlanactError:
            continue
    return texts

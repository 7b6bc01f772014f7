"""Files, and the references that stand for them in JSON.

Wherever a value is recorded, be it an input, an argument or a result, a File becomes a small reference:

    {"$file": "chart.png", "media_type": "image/png", "size": 18204, "sha256": "9f2c…"}

So files travel through plans, prompts and the journal as any other data does, while the store keeps their bytes.

A file that was listed in a folder also has `"path"`, its name there, and `"problem"` if it could not be opened.
"""

import hashlib
import mimetypes
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from planact.core.errors import ConfigError, Unreadable, expect

if TYPE_CHECKING:
    from pydantic_core import CoreSchema, core_schema

MAX_BYTES = 50_000_000
NAME_KEY = "$file"
NAME_FORMAT = "file-name"
"""Marks the strings in a JSON Schema that name a file."""
UNKNOWN_TYPE = "application/octet-stream"

_REFERENCE_TYPES = {NAME_KEY: str, "media_type": str, "size": int, "sha256": str}
_OPTIONAL_KEYS = ("path", "problem", "encoding")
_CHANGED = "it was changed or removed after its folder was listed; start the job again"
# What providers accept. They check the content, so a JPEG that was saved as .png must go as a JPEG.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}
_NEWER_TYPES = {
    ".md": "text/markdown",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
    ".jsonl": "application/jsonl",
    ".webp": "image/webp",
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
_TEXT_TYPE = re.compile(r"text/.*|.*[/+](json|jsonl|xml|yaml)")
_NOT_IN_NAMES = re.compile(r'[\x00-\x1f\x7f-\x9f<>:"|?*\u202a-\u202e\u2066-\u2069\ud800-\udfff]')
_STEM_BYTES, _SUFFIX_BYTES = 200, 40  # with a number added, still within a file system's 255


class File:
    """An image, a PDF or any other file: `File("shot.png")` reads one, and `File(data, name="a.pdf")` wraps bytes.

    Give it to a run with `files=[…]`, take it as a tool's parameter, or return it from a tool.
    """

    name: str
    """A plain file name. Any folders in the name given are dropped."""
    media_type: str
    size: int
    sha256: str
    path: str | None = None
    """For a file that was listed in a folder: its name there, such as "2026/march.pdf"."""
    problem: str | None = None
    """Why such a file has no bytes, with the cure. It is listed all the same, so that only its own item fails."""
    encoding: str | None = None
    """Of a text that is not Unicode, if the user has named it. Otherwise it is guessed."""
    _on_disk: Path | None = None

    def __init__(
        self, source: str | os.PathLike[str] | bytes, name: str | None = None, media_type: str | None = None
    ) -> None:
        expect("File", source, str | os.PathLike | bytes | bytearray | memoryview, "a path or bytes")
        expect("File: name", name, str | None, "a string")
        if media_type is not None and not re.fullmatch(r"[\w.+-]+/[\w.+-]+", str(media_type), re.ASCII):
            raise ConfigError(f"File: {media_type!r} is not a media type, such as 'image/png'.")
        if isinstance(source, str | os.PathLike):
            path = os.path.expanduser(source)  # noqa: PTH111, since Path's raises for an unknown user
            name, source = name or path, _read(Path(path))
        data = bytes(source)
        if len(data) > MAX_BYTES:
            limit = f"{MAX_BYTES // 10**6} MB, the limit for one file"
            raise ConfigError(f"{name or 'The file'} is larger than {limit}. Split or shrink it.")
        self._data: bytes | None = data
        self.size, self.sha256 = len(data), hashlib.sha256(data).hexdigest()
        self._identify(name or "", type_by_content(data) or media_type)

    @classmethod
    def listed(cls, location: Path, path: str, name: str, problem: str | None = None) -> Self:
        """A folder's file, which holds no bytes: `data` reads them from `location` each time. It never raises."""
        file = cls.__new__(cls)
        file.path, file.problem, file._data, file._on_disk = path, problem, None, location.absolute()
        file.size, file.sha256, start = 0, "", b""
        try:
            if not problem:
                with location.open("rb") as stream:
                    file.size, start = os.fstat(stream.fileno()).st_size, stream.peek()
                    if file.size > MAX_BYTES:
                        file.problem = f"it is over {MAX_BYTES // 10**6} MB, the limit for one file; split or shrink it"
                    else:
                        file.sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
        except OSError as error:
            file.problem = problem_of(error)
        file._identify(name, type_by_content(start))
        return file

    def found_at(self, location: Path) -> bool:
        """If the file at `location` has this one's bytes, read them from there from now on."""
        if is_same := self.listed(location, "", "").sha256 == self.sha256:
            self._on_disk = location.absolute()
        return is_same

    def _identify(self, name: str, media_type: str | None) -> None:
        self.name = plain_name(name)
        self.media_type = (media_type or _types().get(Path(self.name).suffix.lower(), UNKNOWN_TYPE)).lower()
        if not self.name:
            suffix = next((suffix for suffix, kind in _types().items() if kind == self.media_type), ".bin")
            self.name = f"file-{self.sha256[:8]}{suffix}"

    @property
    def data(self) -> bytes:
        if self._data is not None:
            return self._data
        if self.problem:
            raise Unreadable(self.problem, self.label)
        if self._on_disk is None:
            cure = f": open {self.path} in its folder" if self.path else ""
            raise ConfigError(f"The bytes of {self.name} have not been read from the run's database{cure}.")
        with suppress(OSError), self._on_disk.open("rb") as stream:
            if hashlib.sha256(data := stream.read(self.size + 1)).hexdigest() == self.sha256:
                return data
        raise self.changed()

    def changed(self) -> Unreadable:
        """The error for a folder's file whose bytes are no longer those that were listed."""
        return Unreadable(self.problem or _CHANGED, self.label)

    @property
    def label(self) -> str:
        """What the user knows it by."""
        return self.path or self.name

    @property
    def loaded(self) -> bool:
        """Whether its bytes are at hand, in memory or in its folder, and need not come from a run's database."""
        return self._data is not None or self._on_disk is not None

    async def in_memory(self) -> Self:
        """The same file with its bytes, read off the event loop if they are in a folder. Raises Unreadable."""
        if self._data is not None:
            return self
        import anyio.to_thread

        return self.from_reference(self.reference, await anyio.to_thread.run_sync(lambda: self.data))

    def load(self, data: bytes) -> None:
        """Give a file that was made from a reference its bytes."""
        self._data = data

    @property
    def is_image(self) -> bool:
        """Whether it is an image that models can see: PNG, JPEG, GIF or WebP."""
        return self.media_type in _SIGNATURES and not self.is_pdf

    @property
    def is_pdf(self) -> bool:
        return self.media_type == "application/pdf"

    @property
    def is_text(self) -> bool:
        return bool(_TEXT_TYPE.fullmatch(self.media_type))

    @property
    def reference(self) -> dict[str, Any]:
        reference = {NAME_KEY: self.name, "media_type": self.media_type, "size": self.size, "sha256": self.sha256}
        return reference | {key: getattr(self, key) for key in _OPTIONAL_KEYS if getattr(self, key)}

    @classmethod
    def from_reference(cls, reference: dict[str, Any], data: bytes | None = None) -> Self:
        """Without `data`, the file can be listed and named but not read."""
        file = cls.__new__(cls)
        file.name, file.media_type = plain_name(reference[NAME_KEY]) or "file", reference["media_type"]
        file.size, file.sha256, file._data = reference["size"], reference["sha256"], data
        file.path, file.problem, file.encoding = map(reference.get, _OPTIONAL_KEYS)
        return file

    def renamed(self, name: str) -> Self:
        if name == self.name:
            return self
        file = copy(self)
        file.name = plain_name(name) or "file"
        return file

    def save(self, folder: str | os.PathLike[str] = ".") -> Path:
        """Write the file into a folder and return its path. It gets a number if another file there has its name."""
        target = Path(folder).expanduser()
        data = self.data
        target.mkdir(parents=True, exist_ok=True)
        for name in _numbered(self.name):
            try:
                with (target / name).open("xb") as stream:
                    stream.write(data)
                break
            except FileExistsError:
                if (target / name).is_file() and (target / name).read_bytes() == data:
                    break
        return target / name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and (self.name, self.sha256) == (other.name, other.sha256)

    def __hash__(self) -> int:
        return hash((self.name, self.sha256))

    def __repr__(self) -> str:
        return f"<File {self.name!r}, {self.media_type}, {self.size:,} bytes>"

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> "CoreSchema":
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(
            _validate,
            serialization=core_schema.plain_serializer_function_ser_schema(_serialize, info_arg=True, when_used="json"),
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, _: object, handler: Any) -> dict[str, Any]:
        return {"type": "object"} if handler.mode == "serialization" else {"type": "string", "format": NAME_FORMAT}


def is_reference(value: object) -> bool:
    if not isinstance(value, dict) or NAME_KEY not in value:
        return False
    expected = _REFERENCE_TYPES | {key: str for key in _OPTIONAL_KEYS if key in value}
    return {key: type(entry) for key, entry in value.items()} == expected


def type_by_content(start: bytes) -> str | None:
    """The media type of an image that models can see, or of a PDF, from its first bytes."""
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, start)), None)


def problem_of(error: OSError) -> str:
    return f"{(error.strerror or 'it cannot be opened').lower()}; check that it is there, and that you may read it"


def files_in(value: Any) -> Iterator[File]:
    """The files that a JSON value refers to, in order, without their bytes."""
    if is_reference(value):
        yield File.from_reference(value)
    elif isinstance(value, dict | list):
        for entry in value.values() if isinstance(value, dict) else value:
            if isinstance(entry, dict | list):
                yield from files_in(entry)


def with_names(value: Any) -> Any:
    """A JSON value as a model writes it, with a file's name in place of each reference."""
    if is_reference(value):
        return value[NAME_KEY]
    if isinstance(value, dict):
        return {name: with_names(entry) for name, entry in value.items()}
    return list(map(with_names, value)) if isinstance(value, list) else value


def by_name(files: Iterable[File]) -> dict[str, File]:
    """Of different files with one name, the last keeps it and the earlier ones are numbered, so that none is lost."""
    distinct = list(dict.fromkeys(reversed(list(files))))[::-1]
    named: dict[str, File] = {}
    last = {file.name: file for file in distinct}
    spare = {name: _numbered(name) for name in last}
    for file in distinct:
        free = (name for name in spare[file.name] if name not in last and name not in named)
        name = file.name if last[file.name] is file else next(free)
        named[name] = file.renamed(name)
    return named


def _numbered(name: str) -> Iterator[str]:
    yield name
    path, number = Path(name), 0
    while number := number + 1:
        yield f"{path.stem}-{number}{path.suffix}"


def plain_name(name: str) -> str:
    path = Path(_NOT_IN_NAMES.sub("_", re.split(r"[/\\]", name)[-1]).strip().rstrip(". "))
    parts = (path.stem.encode()[:_STEM_BYTES], path.suffix.encode()[:_SUFFIX_BYTES])
    return "".join(part.decode(errors="ignore") for part in parts)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise ConfigError(f"The file {str(path)[:200]!r} cannot be read: {cause}. Give a path, or bytes.") from None


@cache
def _types() -> dict[str, str]:
    """Python's own table, without this machine's additions, so that a name has one type everywhere."""
    return mimetypes.MimeTypes().types_map[True] | _NEWER_TYPES


def _validate(value: object) -> File:
    """A string is a name that has yet to be looked up. It is never a path, since a model may have written it."""
    if isinstance(value, str):
        value = {NAME_KEY: value, "media_type": UNKNOWN_TYPE, "size": 0, "sha256": ""}
    if isinstance(value, dict) and is_reference(value):
        return File.from_reference(value)
    if not isinstance(value, File):
        raise ValueError("give the name of a file")
    return value


def _serialize(file: File, info: "core_schema.SerializationInfo") -> dict[str, Any]:
    if isinstance(info.context, dict) and "found" in info.context:
        info.context["found"].append(file)
    return file.reference

"""Writing a scenario as YAML that reads back as the same values, with no secret in it."""

import io
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from planact.core.data.json import Json, JsonObject, dumps, jsonable
from planact.core.errors import ConfigError
from planact.core.redaction import Redact
from planact.scenario.discovery import MAX_BYTES, RECORDING_SUFFIX
from planact.scenario.file.yaml_source import save
from planact.scenario.replay.secrets import without_secrets

_COMMENT_WIDTH = 118
_ONE_LINE_CHARACTERS = 80


def expect_new_scenario(path: Path) -> Path:
    """Raises ConfigError unless a scenario and its recording can go there. Returns the recording's path."""
    recording = path.with_name(path.stem + RECORDING_SUFFIX)
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise ConfigError(f"Give the scenario a name that ends in .yaml, not {path.name!r}.")
    for taken in filter(Path.exists, (path, recording)):
        raise ConfigError(f"{taken} exists; choose another name, or remove it first.")
    return recording


def write_scenario(path: Path, document: JsonObject, comments: Sequence[str], redact: Redact | None = None) -> None:
    """Each of the `comments` is a paragraph at the top of the file."""
    yaml, body = YAML(), io.StringIO()
    yaml.width = 100_000
    yaml.indent(mapping=2, sequence=4, offset=2)
    values = without_secrets(jsonable(document))
    yaml.dump({name: _for_yaml(part) for name, part in values.items()}, body)
    paragraphs = ("".join(filter(str.isprintable, " ".join(each.split()))) for each in comments)
    wrapped = (textwrap.wrap(each, _COMMENT_WIDTH) for each in without_secrets(list(paragraphs), redact))
    text = "#\n".join("".join(f"# {line}\n" for line in lines) for lines in wrapped) + body.getvalue()
    if len(text.encode()) > MAX_BYTES:
        raise ConfigError(f"The run's goal, inputs and plan take over {MAX_BYTES // 10**6} MB, a scenario's limit.")
    save(path, text)


def _for_yaml(value: Json) -> Json:
    if isinstance(value, dict):
        return _styled(CommentedMap({_quoted_if_odd(name): _for_yaml(entry) for name, entry in value.items()}), value)
    if isinstance(value, list):
        return _styled(CommentedSeq(map(_for_yaml, value)), value)
    if not isinstance(value, str):
        return value
    text = re.sub(r"\$\{case\.[^{}]+\}", r"$\g<0>", value)
    is_block = "\n" in text and text[0].strip() and text.replace("\n", "").isprintable()
    return LiteralScalarString(text) if is_block else _quoted_if_odd(text)


def _styled(collection: CommentedMap | CommentedSeq, value: JsonObject | list[Json]) -> Json:
    """A few plain words or numbers go on one line, as in `[id, text]`."""
    entries = [*value, *value.values()] if isinstance(value, dict) else value
    is_plain = all(not isinstance(each, dict | list) and re.fullmatch(r"[\w$./ -]*", str(each)) for each in entries)
    if is_plain and len(dumps(value)) <= _ONE_LINE_CHARACTERS:
        collection.fa.set_flow_style()
    return collection


def _quoted_if_odd(text: str) -> str:
    """Only double quotes keep every character as it is."""
    return text if text.isprintable() else DoubleQuotedScalarString(text)

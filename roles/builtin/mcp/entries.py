"""One server's entry in an `mcpServers` file.

Other programs keep their own keys in the same file, so an unknown key is ignored, unless it may be meant as a guard.
"""

import difflib
import re
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, model_validator

from planact.core.data.json import JsonObject

# With the names that other clients give the same lists, in lower case and without `_` or `-`.
_GUARDS = {
    "only": ("only", "tools", "includetools", "allowedtools", "allowtools", "enabledtools"),
    "exclude": ("exclude", "excludetools", "excludedtools", "disabledtools", "disallowedtools", "blockedtools"),
    "approval": ("approval",),
    "disabled": ("disabled",),
    "enabled": ("enabled",),
}
_MEANING = {spelling: guard for guard, spellings in _GUARDS.items() for spelling in spellings}
_SOUNDS_LIKE_A_GUARD = re.compile("allow|approv|block|confirm|den[iy]|disabl|exclu|filter|inclu|only|permi|whitelist")
_ONLY_GRANTS = ("alwaysallow", "autoapprove")  # other clients then skip a question that planact does not ask
_NEAR = 0.75


class Entry(BaseModel):
    command: str | None = None
    args: list[str | int | float] = []
    env: dict[str, str | int | float] = {}
    cwd: str | None = None
    url: str | None = Field(None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] = {}
    type: str | None = Field(None, validation_alias=AliasChoices("type", "transport"))
    description: str | None = None
    only: list[str] = ["*"]
    exclude: list[str] = []
    read: list[str] = []
    approval: list[str] = []
    trusted: list[str] | bool = []
    harmless: list[str] | bool = []


class Switch(BaseModel):
    """It is read first, since the rest of an entry that is switched off need not be usable."""

    disabled: bool | None = None
    enabled: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _in_any_case(cls, entry: Any) -> Any:
        return {_plain(key): value for key, value in entry.items()} if isinstance(entry, dict) else entry

    @property
    def is_off(self) -> bool:
        return self.disabled is True or self.enabled is False


def with_known_guards(entry: JsonObject) -> JsonObject:
    """The entry with each guard under planact's name for it. Raises ValueError for one that would be ignored."""
    known: JsonObject = {}
    for key, value in entry.items():
        guard = _MEANING.get(_plain(key))
        if guard is None:
            _refuse_if_like_a_guard(key)
            known[key] = value
        elif guard not in known:
            known[guard] = value
        elif guard == "exclude" and isinstance(value, list) and isinstance(known[guard], list):
            known[guard] = known[guard] + value
        else:
            raise ValueError(f'"{key}" says the same as another key; keep only "{guard}".')
    return known


def refuse_guards_outside_entries(document: JsonObject) -> None:
    """Raises ValueError. An editor's settings have many keys of their own, so only lists of tools count here."""
    for key, value in document.items():
        if isinstance(value, list) and difflib.get_close_matches(
            _plain(key), ("only", "exclude", "approval"), 1, _NEAR
        ):
            raise ValueError(f'"{key}" guards nothing at the top of the file; put it in each server\'s entry')


def _refuse_if_like_a_guard(key: str) -> None:
    plain = _plain(key)
    if plain in _ONLY_GRANTS:
        return
    if nearest := difflib.get_close_matches(plain, _MEANING, 1, _NEAR):
        raise ValueError(f'unknown key "{key}"; did you mean "{_MEANING[nearest[0]]}"?')
    if _SOUNDS_LIKE_A_GUARD.search(plain):
        raise ValueError(
            f'planact does not know "{key}", which looks like a guard. Write "only", "exclude" or "approval" with a '
            "list of tools, or remove the key."
        )


def _plain(key: str) -> str:
    return re.sub(r"[\W_]", "", key.lower())

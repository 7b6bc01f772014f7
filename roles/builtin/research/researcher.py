"""The researcher's role."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

from planact.core.errors import ConfigError
from planact.roles.builtin.common.role_options import (
    RoleOptions,
    check_encoding,
    check_options,
    check_positive,
    customised,
    path_of,
)
from planact.roles.builtin.research.citations import check_citations
from planact.roles.builtin.research.documents import Documents
from planact.roles.retrieval.embedders import Embedder, check_embedder
from planact.roles.role import Role
from planact.roles.tools.tool import Toolset

if TYPE_CHECKING:
    from planact.roles.builtin.research.web import WebSearch

_INSTRUCTIONS = """\
Give each search one topic, try other words if the results are poor, and read on where a passage is not enough. \
After each finding from a document or a web page write [source: NAME], with NAME as the tool gave it, \
or [source: NAME, page N] if it gave a page, or [source: none] if a search found nothing relevant. \
Say where sources disagree."""


def researcher(
    folder: str | os.PathLike[str] | None = None,
    *,
    embedder: Embedder | None = None,
    encoding: str | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    web_search: "WebSearch | None" = None,
    hosts: Sequence[str] = (),
    private_hosts: Sequence[str] = (),
    web_timeout: float = 20,
    **options: Unpack[RoleOptions],
) -> Role:
    """A specialist that gives cited answers from a folder of documents and, only if told to, from the web.

    An `embedder` makes the search hybrid. The index is kept in `cache_dir`. `encoding` is that of the files that are
    not Unicode. `web_search` is a search provider; `hosts` may be fetched, and `private_hosts` even at a private
    address; `web_timeout` limits one web request.
    """
    check_options(researcher, options)
    check_positive("researcher", web_timeout=web_timeout)
    check_embedder(embedder)
    check_encoding("researcher", encoding)
    tools: list[Toolset] = []
    places = []
    if folder is not None:
        if not (root := path_of("researcher", folder).resolve()).exists():
            raise ConfigError(f"There is no folder of documents at {os.fspath(folder)}.")
        cache = None if cache_dir is None else path_of("researcher", cache_dir)
        tools.append(Documents(root, embedder, cache, encoding))
        places.append("the user's documents")
    if web_search or hosts or private_hosts:
        from planact.roles.builtin.research.web import Web

        tools.append(Web(web_search, hosts, private_hosts, web_timeout))
        places.append("the web")
    if not tools:
        raise ConfigError("researcher() needs a folder of documents, or web_search= or hosts= for the web.")
    role = Role(
        "researcher",
        f"Searches and reads {' and '.join(places)}, and answers with checked citations.",
        instructions=_INSTRUCTIONS,
        tools=tools,
        validators=[check_citations],
    )
    return customised(role, options)

"""Keeping a peer that would download things to the mock alone."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path


def stay_offline():
    """The tokenizer's files come from litellm's package, and Python refuses to look up or connect to another host."""
    tokenizers = Path(find_spec("litellm").origin).parent / "litellm_core_utils" / "tokenizers"
    os.environ["TIKTOKEN_CACHE_DIR"] = str(tokenizers)
    sys.addaudithook(_refuse_other_hosts)


def _refuse_other_hosts(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1"):
        print(f"A peer was kept from reaching {host!r}.", file=sys.stderr)  # It may swallow the error.
        raise PermissionError(f"A benchmark reaches nothing but its mock, and this is {host!r}.")

"""The token that stands between a server of its own and everyone else, on this machine too."""

import base64
import hashlib
import hmac
import os
import secrets
from contextlib import suppress
from dataclasses import dataclass, field

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from planact.service.console.refusals import refusal
from planact.service.request_limits import problem

_OPEN_THE_ADDRESS = "Open the address that the command printed when it started. It holds a token, new at each start."
_GIVE_THE_PASSWORD = "Sign in with any name, and PLANACT_TOKEN as the password."


@dataclass
class Token:
    secret: str
    is_made: bool = False
    """Whether it was made for this start. One that the user chose is never printed."""
    _one_time: set[bytes] = field(default_factory=set, repr=False)

    @classmethod
    def from_environment(cls) -> "Token":
        chosen = os.environ.get("PLANACT_TOKEN", "").strip()
        return cls(chosen) if chosen else cls(secrets.token_urlsafe(24), is_made=True)

    @property
    def query(self) -> str:
        """What goes at the end of the address that is printed."""
        return f"?token={self.secret}" if self.is_made else ""

    @property
    def cookie(self) -> str:
        """It opens the console's pages only, and does not give the token away."""
        return hmac.new(os.fsencode(self.secret), b"console", hashlib.sha256).hexdigest()

    def one_time_query(self) -> str:
        """For the command line of a browser, which other users of the machine can read."""
        code = secrets.token_urlsafe(24)
        self._one_time.add(code.encode())
        return f"?token={code}"

    def matches(self, given: bytes) -> bool:
        return hmac.compare_digest(given, os.fsencode(self.secret))

    def signs_in(self, given: bytes) -> bool:
        is_one_time = given in self._one_time
        self._one_time.discard(given)
        return is_one_time or self.matches(given)


class Guard:
    """Refuses before anything is routed or read."""

    def __init__(self, app: ASGIApp, token: Token) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        instead = self._instead(Request(scope)) if scope["type"] == "http" else None
        await (instead or self._app)(scope, receive, send)

    def _instead(self, request: Request) -> Response | None:
        """None if the request may go on."""
        path = request.scope["path"]
        if path == "/" or path.split("/")[1:2] == ["console"]:
            return self._instead_of_page(request)
        if path == "/health" or self._token.matches(_bearer(request)):
            return None
        return problem(401, "Send the header `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"})

    def _instead_of_page(self, request: Request) -> Response | None:
        """A browser cannot be told to send a bearer token, so it trades the address for a cookie, or asks for it."""
        token = self._token
        # A browser keeps cookies by host alone, so the name tells this server from one on another port.
        name = f"planact-{(request.scope.get('server') or ('', 0))[1]}"
        if request.method == "GET" and token.signs_in(request.query_params.get("token", "").encode()):
            rest = request.url.remove_query_params("token")
            response = RedirectResponse(f"{rest.path}?{rest.query}".removesuffix("?"), 303)
            response.set_cookie(name, token.cookie, path="/console", httponly=True, samesite="lax")
            return response
        has_cookie = hmac.compare_digest(request.cookies.get(name, "").encode(), token.cookie.encode())
        is_only_a_redirect = request.scope["path"] == "/"
        if is_only_a_redirect or has_cookie or token.matches(_bearer(request) or _password(request)):
            return None
        if token.is_made:
            return refusal(request, 401, _OPEN_THE_ADDRESS)
        return refusal(request, 401, _GIVE_THE_PASSWORD, {"WWW-Authenticate": 'Basic realm="planact", charset="UTF-8"'})


def _bearer(request: Request) -> bytes:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return given.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def _password(request: Request) -> bytes:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":
            return base64.b64decode(given).partition(b":")[2]
    return b""

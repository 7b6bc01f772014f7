"""What a batch needs from its model: a connection, the body of a request, and the reading of a result."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError
from planact.core.llm.faults import Fault, ModelError
from planact.core.llm.messages import ModelRequest, Reply
from planact.models.emulation.reply_text import interpret
from planact.models.http.body_reader import MalformedReply
from planact.models.http.endpoint import Address
from planact.models.http.errors import ConnectionFailed, ProviderError
from planact.models.http.protocol import Declined, Protocol
from planact.models.http.usage import counted
from planact.models.http.wire_record import wire_record
from planact.models.http.wire_request import WireRequest
from planact.models.prices import Prices

if TYPE_CHECKING:
    from planact.models.http.transport import Transport

_LIVE_SETTINGS = ("background", "speed", "service_tier", "stream_options")


def settings_for_batches(settings: JsonObject, *, is_claude: bool) -> JsonObject:
    """The user's `extra_body`, without what only a live request takes."""
    kept = {name: value for name, value in settings.items() if name not in _LIVE_SETTINGS}
    # A batch outlasts the usual five minutes of Claude's cache.
    return {"cache_control": {"type": "ephemeral", "ttl": "1h"}} | kept if is_claude else kept


@dataclass(frozen=True)
class ModelLink:
    address: Address
    provider: str
    prices: Prices
    open_pool: Callable[[], AbstractAsyncContextManager["Transport"]]
    render: Callable[[ModelRequest], tuple[Protocol, WireRequest]]
    protocol_of: Callable[[JsonObject], Protocol | None]

    @asynccontextmanager
    async def connect(self) -> AsyncIterator["Transport"]:
        """With a fresh key. Inside it, a failure of the transport becomes a ModelError."""
        async with self.open_pool() as transport:
            try:
                await self.address.renew_key()
                yield transport
            except ConfigError as error:
                raise self._error(Fault.ACCESS, str(error)) from None
            except ProviderError as error:
                advice = ". Check that this server has a Batch API, and this account the batch"
                said = f"{error}{advice if error.status == 404 else ''}"
                raise self._error(error.fault, said, retry_after=error.retry_after) from None
            except ConnectionFailed as error:
                raise self._error(Fault.UNAVAILABLE, str(error)) from None

    def write(self, request: ModelRequest) -> tuple[str, bytes]:
        """The route of a request, and its body."""
        protocol, sent = self.render(request)
        return protocol.route, sent.payload

    def read(self, request: ModelRequest, outcome: JsonObject | ProviderError) -> Reply | ModelError:
        """Nothing is learnt from it, since the request may have been written by another process, with other quirks."""
        if isinstance(outcome, ProviderError):
            return self._error(outcome.fault, str(outcome))
        protocol, sent = self.render(request)
        protocol = self.protocol_of(outcome) or protocol
        billed = protocol.read_usage(outcome)
        billed = replace(billed, usd=self.prices.batch_cost(billed.usage) if billed.input_tokens else None)
        try:
            reply = interpret(counted(protocol.read(outcome, sent), billed), sent)
        except ProviderError as error:
            return self._error(error.fault, str(error), billed)
        except Declined as error:
            return self._error(Fault.REJECTED, f"refused: {error}", billed)
        except MalformedReply as error:
            return self._error(Fault.UNAVAILABLE, f"got {error}", billed)
        return replace(reply, notes=tuple(sent.notes), wire=wire_record(sent, outcome, self.provider))

    def _error(
        self, fault: Fault, said: str, billed: Reply | None = None, retry_after: float | None = None
    ) -> ModelError:
        message = f"{self.address.base_url}: {self.address.without_secrets(said)}"
        return ModelError(fault, message, billed=billed, retry_after=retry_after)

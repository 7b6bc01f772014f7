"""A scenario's messages, each of which reaches the run at the same place however its tasks are timed."""

from collections import deque
from collections.abc import Iterable

from planact.core.journal import keys
from planact.scenario.file.spec import MessageSpec
from planact.scenario.replay.recording import Recording
from planact.scenario.replay.replies import Script
from planact.testing import script_names


class UserMessages:
    def __init__(self, messages: Iterable[MessageSpec], script: Script, recording: Recording) -> None:
        self.unsent = deque(messages)
        self._script = script
        self._recorded = {*recording.replies, *recording.results} if self.unsent else set()
        self._begun = {scope for key in self._recorded for scope in (keys.scope_of(key), *keys.teams_around(key))}

    def come_before(self, key: str) -> bool:
        """Whether the run is to stop short of this step, for the next message."""
        if not self.unsent or key == keys.END:
            return bool(self.unsent)
        scope = keys.scope_of(key)
        if {scope, *script_names(keys.start(scope))}.isdisjoint(self.unsent[0].during):
            return False
        if key == keys.start(scope):
            return scope not in self._begun and not self._script.has_reply(keys.turn(scope, 1))
        return key not in self._recorded and not self._script.has_reply(key)

"""Tells a watch that keeps failing from one that has merely been interrupted."""

import time
from collections.abc import Callable

_SUSTAINED_SECONDS = 15
# A watch can open and then fail on its first event, and a sound one can have no events at all.
_PROVEN_SECONDS = 2


class WatchHealth:
    """A list that succeeds proves nothing, since the watch after it may be refused every time."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._error = ""
        self._failing_since: float | None = None
        self._open_since: float | None = None

    def opened(self) -> None:
        self._open_since = self._clock()

    def worked(self) -> None:
        self._failing_since = None

    def failed(self, error: str) -> None:
        if self._failing_since is None or self._is_proven():
            self._failing_since = self._clock()
        self._error, self._open_since = error, None

    @property
    def outage(self) -> str | None:
        """The latest error, if it has done nothing but fail for a while."""
        if self._failing_since is None or self._is_proven():
            return None
        return self._error if self._clock() - self._failing_since >= _SUSTAINED_SECONDS else None

    def _is_proven(self) -> bool:
        return self._open_since is not None and self._clock() - self._open_since >= _PROVEN_SECONDS

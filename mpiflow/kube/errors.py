"""What can go wrong with a request."""

import contextlib
from collections.abc import Iterator


class KubeError(Exception):
    pass


class ConfigError(KubeError):
    """No usable kubeconfig or service account."""


class UnreachableError(KubeError):
    """No answer came. The request may or may not have been carried out."""


class ApiError(KubeError):
    def __init__(self, status: int, reason: str, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.retry_after = retry_after

    @property
    def is_refusal(self) -> bool:
        """The server has judged the request, so sending it again at once would not help."""
        return self.status < 500 and self.status not in (401, 408, 409, 429)


@contextlib.contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise

"""Why the client could not do what was asked. Trouble with Kubernetes itself is a `KubeError`."""


class ClientError(Exception):
    pass


class NotFoundError(ClientError):
    """There is no such job, attempt or pod, or the job was deleted while we waited for it."""


class AlreadyExistsError(ClientError):
    """Another job has that name."""


class InvalidJobError(ClientError):
    """The job cannot run until its manifest is corrected."""


class RefusedError(ClientError):
    """The order would do nothing, or harm."""


class WaitTimeoutError(ClientError, TimeoutError):
    """The time ran out. The job goes on."""


class TemporalError(ClientError):
    """Temporal cannot be reached, or refused us."""

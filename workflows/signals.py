"""Takes signals, whatever was sent. Orders are read from the history, by the activity that applies them."""

import functools
from collections.abc import Callable, Iterable, Sequence

from temporalio import workflow
from temporalio.common import RawValue

from mpiflow.job import steps
from mpiflow.job.steps import Lookup


def declare(verbs: Iterable[str], on_signal: Callable[[], None]) -> None:
    """The UI's menu offers only signals that have a handler of their own."""

    def one_raw_argument(argument: RawValue) -> None: ...

    # The SDK leaves an argument raw only under that signature, but any number may come.
    @functools.wraps(one_raw_argument)
    def handler(*_: object) -> None:
        on_signal()

    for verb in verbs:
        workflow.set_signal_handler(verb, handler)


def read_wake_up(name: str, arguments: Sequence[RawValue]) -> Lookup | None:
    if name != steps.WAKE or len(arguments) != 1:
        return None
    try:
        news = workflow.payload_converter().from_payload(arguments[0].payload, Lookup)
    except Exception:  # Converters raise whatever their decoders do.
        return None
    return news if isinstance(news, Lookup) else None

"""Reads signals, whatever was sent."""

import functools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar, cast, get_args

from temporalio import workflow
from temporalio.common import RawValue

from mpiflow.job.model import clip
from mpiflow.job.orders import Order, Verb
from mpiflow.job.steps import Lookup

Value = TypeVar("Value")

VERBS = get_args(Verb)


class BadSignalError(Exception):
    pass


def declare_verbs(handler: Callable[[str, Sequence[RawValue]], Awaitable[None]]) -> None:
    """The UI's menu offers only signals that have a handler of their own. These just pass on."""

    async def one_raw_argument(argument: RawValue) -> None: ...

    def passing_on(verb: str) -> Callable[..., Awaitable[None]]:
        # The SDK leaves an argument raw only under that signature, but any number may come.
        @functools.wraps(one_raw_argument)
        async def pass_on(*arguments: RawValue) -> None:
            await handler(verb, arguments)

        return pass_on

    for verb in VERBS:
        workflow.set_signal_handler(verb, passing_on(verb))


def read_order(name: str, arguments: Sequence[RawValue]) -> Order:
    if name not in VERBS:
        raise BadSignalError(f"there is no signal {clip(name, 60)!r}; use one of {', '.join(VERBS)}")
    order = Order(verb=cast(Verb, name), source="a signal")
    if name == "scale":
        usage = "scale takes one argument, the number of workers as a JSON integer"
        workers = _only_argument(arguments, cast(type[Any], Any), usage)
        if type(workers) is not int or abs(workers) >= 2**31:
            raise BadSignalError(usage)
        return order.but(workers=workers)
    expect_no_argument(name, arguments)
    return order.but(token=str(workflow.uuid4())) if name == "restart" else order


def expect_no_argument(name: str, arguments: Sequence[RawValue]) -> None:
    # Some clients send a null, or an empty payload, where nothing was typed.
    if len(arguments) > 1 or any(argument.payload.data not in (b"", b"null") for argument in arguments):
        raise BadSignalError(f"{name} takes no argument")


def read_wake_up(arguments: Sequence[RawValue]) -> Lookup:
    return _only_argument(arguments, Lookup, "wake is the operator's own signal")


def _only_argument(arguments: Sequence[RawValue], kind: type[Value], usage: str) -> Value:
    try:
        (argument,) = arguments
        value: Value = workflow.payload_converter().from_payload(argument.payload, kind)
    except Exception as error:  # Converters raise whatever their decoders do.
        raise BadSignalError(usage) from error
    if value is None or isinstance(value, bytes):
        raise BadSignalError(usage)
    return value

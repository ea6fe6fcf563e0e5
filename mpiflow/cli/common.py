"""What commands share: kubectl's flags, the client, and errors as one line.

@click.command()
@common.output_option
@common.with_client
async def things(client: "AsyncClient", output: str | None) -> None: ...
"""

import functools
import re
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import click

if TYPE_CHECKING:
    import asyncio

    from mpiflow.client.aio import AsyncClient

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Command = TypeVar("Command", bound=Callable[..., Any])

# Exit codes. As with grep and diff, 1 is an answer and 2 is trouble.
FAILED = 1
TROUBLE = 2
TIMED_OUT = 124
INTERRUPTED = 130

_CLUSTER = "mpiflow.cluster"


class CommandError(click.ClickException):
    exit_code = TROUBLE

    def __init__(self, message: object) -> None:
        super().__init__(" ".join(str(message).split()))


class _TimedOutError(CommandError):
    exit_code = TIMED_OUT


def _remember(context: click.Context, parameter: click.Parameter, value: str | None) -> None:
    if value:  # `meta` is shared by a group and its command, so the flag may stand on either side.
        context.meta.setdefault(_CLUSTER, {})[parameter.name] = value


def cluster_options(command: Command) -> Command:
    option = functools.partial(click.option, callback=_remember, expose_value=False)
    for add in (
        option("--kubeconfig", type=click.Path(dir_okay=False), help="In place of KUBECONFIG."),
        option("--context", metavar="NAME", help="The kubeconfig's context."),
        option("-n", "--namespace", metavar="NAME", help="The Kubernetes namespace."),
    ):
        command = add(command)
    return command


all_namespaces_option = click.option("-A", "--all-namespaces", is_flag=True, help="In every namespace.")
output_option = click.option("-o", "--output", type=click.Choice(["json", "yaml"]), help="Print data.")


def cluster_flags(context: click.Context) -> dict[str, str]:
    """Those of `namespace`, `context` and `kubeconfig` that were given."""
    return dict(context.meta.get(_CLUSTER, {}))


def with_client(
    command: Callable[Concatenate["AsyncClient", Arguments], Awaitable[None]],
) -> Callable[Arguments, None]:
    """Give an async command the cluster's flags, and a connected client as its first argument."""

    @functools.wraps(command)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        run_with_client(click.get_current_context(), lambda client: command(client, *args, **kwargs))

    return cluster_options(wrapper)


def run_with_client(context: click.Context, work: Callable[["AsyncClient"], Awaitable[Result]]) -> Result:
    import asyncio

    from mpiflow.client.aio import AsyncClient
    from mpiflow.client.errors import ClientError, WaitTimeoutError
    from mpiflow.kube.errors import KubeError

    async def connected() -> Result:
        async with AsyncClient(**cluster_flags(context)) as client:
            return await work(client)

    try:
        return asyncio.run(connected())
    except WaitTimeoutError as error:
        raise _TimedOutError(error) from error
    except (ClientError, KubeError) as error:
        raise CommandError(error) from error
    except KeyboardInterrupt:
        raise click.exceptions.Exit(INTERRUPTED) from None


async def side_by_side(calls: Iterable[Awaitable[Result]]) -> list["asyncio.Task[Result]"]:
    """Let every call end, so that results and errors can be taken in the order that the user gave."""
    import asyncio

    tasks = [asyncio.ensure_future(call) for call in calls]
    await asyncio.gather(*tasks, return_exceptions=True)
    return tasks


def duration(text: str) -> float:
    """An option's type: seconds, from `90`, `90s`, `5m` or `1h30m`."""
    number = r"(\d+(?:\.\d+)?)"
    found = re.fullmatch(rf"(?=.)(?:{number}d)?(?:{number}h)?(?:{number}m)?(?:{number}s?)?", str(text))
    if not found:
        raise ValueError(f"{text!r} is not a duration such as 90s, 5m or 1h30m")
    return sum(float(n or 0) * unit for n, unit in zip(found.groups(), (86400, 3600, 60, 1), strict=True))

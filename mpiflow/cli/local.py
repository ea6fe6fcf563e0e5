"""Commands that bring their own cluster."""

import contextlib
import signal
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from mpiflow.cli import common

if TYPE_CHECKING:
    from rich.console import Console


@click.command()
@click.option("--context", metavar="NAME", help="Run on this context's cluster instead of a local one.")
@click.option(
    "--kubeconfig", type=click.Path(exists=True, dir_okay=False), help="Run on this file's cluster."
)
def demo(context: str | None, kubeconfig: str | None) -> None:
    """Run the pi example from start to finish, and clean up.

    With no options this starts a throwaway cluster, which needs Linux and root. No other cluster is
    touched unless an option names it; KUBECONFIG alone does not.
    """
    from mpiflow.local.demo import Demo

    before_the_command = common.cluster_flags(click.get_current_context())
    context = context or before_the_command.get("context")
    kubeconfig = kubeconfig or before_the_command.get("kubeconfig")
    with _terminal() as console:
        if context or kubeconfig:
            Demo(console).on_named_cluster(context=context, kubeconfig=kubeconfig)
        else:
            Demo(console).on_local_cluster()


@click.command()
@click.option("--nodes", type=click.IntRange(1, 2), default=1, show_default=True, help="How many nodes.")
@click.option("--dns-cache", is_flag=True, help="Cache DNS answers for 30 s, as some clusters do.")
@click.argument("operator_flags", nargs=-1)
def dev(nodes: int, dns_cache: bool, operator_flags: tuple[str, ...]) -> None:
    """Keep a local cluster and the operator up until Ctrl-C.

    Needs Linux and root. Flags after `--` go to the operator.
    """
    from mpiflow.local.dev import serve

    with _terminal() as console:
        serve(console, nodes=nodes, dns_cache=dns_cache, operator_flags=operator_flags)


@contextlib.contextmanager
def _terminal() -> Iterator["Console"]:
    """Report errors without a traceback, and clean up on SIGTERM or a hang-up as on Ctrl-C."""
    from rich.console import Console

    from mpiflow.local import LocalClusterError

    requests_to_stop = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers = {number: signal.signal(number, signal.default_int_handler) for number in requests_to_stop}
    try:
        yield Console(highlight=False, soft_wrap=True)
    except LocalClusterError as error:
        raise click.ClickException(str(error)) from error
    except KeyboardInterrupt:
        raise click.exceptions.Exit(common.INTERRUPTED) from None
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)

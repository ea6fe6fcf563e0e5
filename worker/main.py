"""The `mpiflow-worker` command."""

import asyncio
import gc
import signal
import sys
from typing import NoReturn

import structlog
import uvloop

from mpiflow.kube.errors import KubeError
from worker import logs, settings
from worker.errors import FatalError
from worker.operator import Operator

_log = structlog.get_logger()


def main() -> NoReturn:
    chosen = settings.parse()
    logs.configure(chosen.verbosity)
    if chosen.ignored:
        _log.info("these flags of mpi-operator have no meaning here and are ignored", flags=chosen.ignored)
    # Young objects hold few cycles, but each workflow that leaves the cache is one, and an old one.
    gc.freeze()
    gc.set_threshold(10_000, 1, 1)
    # Not asyncio.run: it waits for every task, and a Temporal worker with no server never ends.
    sys.exit(uvloop.new_event_loop().run_until_complete(_run(chosen)))


async def _run(chosen: settings.Settings) -> int:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    status = 0
    try:
        await Operator(chosen).run(stop)
    except* (FatalError, KubeError) as errors:
        status = 1
        _log.error(str(_first(errors)))
    except* Exception:
        status = 1
        _log.exception("the operator has crashed")
    return status


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


if __name__ == "__main__":
    main()

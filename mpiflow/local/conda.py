"""Installs conda-forge packages, with no conda on the machine."""

import asyncio
import concurrent.futures
import sys
from collections.abc import Sequence
from pathlib import Path

from mpiflow.local.cache import cache_dir, cached
from mpiflow.local.errors import LocalClusterError


def environment(name: str, specs: Sequence[str], *, relocate_to: str | None = None) -> Path:
    """Return a cached prefix that holds `specs`, made to run from `relocate_to` if that is given."""

    def build(prefix: Path) -> None:
        print(f"Fetching {name} from conda-forge (first use only)", file=sys.stderr)
        # In a thread of its own, since the caller may be inside an event loop.
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            try:
                thread.submit(asyncio.run, _install(specs, prefix, relocate_to)).result()
            except Exception as error:  # rattler's errors share no base class.
                raise LocalClusterError(f"Could not fetch {name} from conda-forge: {error}") from error

    return cached(name, (list(specs), relocate_to), build)


async def _install(specs: Sequence[str], prefix: Path, relocate_to: str | None) -> None:
    import rattler  # Slow to import, and not needed once the cache is warm.

    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache_dir() / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, cache_dir=cache_dir() / "packages", alternative_target_prefix=relocate_to
    )

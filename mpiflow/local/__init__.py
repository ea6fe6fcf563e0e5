"""The local cluster behind the demo, the tests and the benchmarks."""

from mpiflow.local.errors import LocalClusterError
from mpiflow.local.full import FullCluster
from mpiflow.local.light import LightCluster

__all__ = ["FullCluster", "LightCluster", "LocalClusterError"]

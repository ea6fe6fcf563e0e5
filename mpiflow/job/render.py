"""What a job would create, worked out with no cluster."""

import base64

from mpiflow.job import parts, ssh, templates, written
from mpiflow.job.model import Manifest
from mpiflow.job.mpijob import MPIJob

_NO_KEY = base64.b64encode(b"made when the job runs").decode()


def objects(job: MPIJob) -> list[Manifest]:
    """As they stand in the first attempt, once every worker runs."""
    everyone = range(job.worker_count)
    wanted = parts.wanted(job, everyone, {})
    wanted[parts.Part.SECRET]["data"] = dict.fromkeys((ssh.PRIVATE_KEY, ssh.PUBLIC_KEY), _NO_KEY)
    workers = templates.workers(job, everyone, "", {}) if everyone else ()
    launcher = templates.launcher(job, 1, {}, held=False, workers_present=job.worker_count)
    return [written.without_nulls(each) for each in (*wanted.values(), *workers, launcher)]

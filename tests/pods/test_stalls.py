"""A stall is read from a real kubelet's log."""

from datetime import datetime, timedelta

from tests.pods.harness import pi_job

TIMEOUT, CHATTY_SECONDS = 10, 15
LAUNCHER = f"""
[ "$MPIFLOW_ATTEMPT" = 2 ] && exit 0
for step in $(seq {CHATTY_SECONDS}); do echo step $step; sleep 1; done
sleep 3600; exit 1
"""


def test_a_launcher_that_falls_silent_is_retried_and_keeps_its_log(submit):
    manifest = pi_job(launcher=LAUNCHER, runPolicy={"stallTimeoutSeconds": TIMEOUT})
    # The shell ignores SIGTERM, and so lasts until it is killed.
    manifest["spec"]["mpiReplicaSpecs"]["Launcher"]["template"]["spec"]["terminationGracePeriodSeconds"] = 10
    job = submit(manifest)
    stalled, _ = job.until_succeeded()

    assert (stalled["outcome"], stalled["reason"]) == ("Failed", "Stalled")
    lasted = datetime.fromisoformat(stalled["endTime"]) - datetime.fromisoformat(stalled["launchTime"])
    assert lasted >= timedelta(seconds=CHATTY_SECONDS + TIMEOUT - 2)
    assert f"step {CHATTY_SECONDS}" in job.logs("pi-launcher")

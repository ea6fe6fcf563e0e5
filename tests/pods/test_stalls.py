"""A stall is read from a real kubelet's log."""

from datetime import datetime, timedelta

from tests.pods.harness import pi_job

TIMEOUT, CHATTY_SECONDS = 15, 25
LAUNCHER = f"""
[ "$MPIFLOW_ATTEMPT" = 2 ] && exit 0
for step in $(seq {CHATTY_SECONDS}); do echo step $step; sleep 1; done
trap exit TERM; sleep 3600 & wait
"""


def test_a_launcher_that_falls_silent_is_retried_and_keeps_its_log(submit):
    job = submit(pi_job(launcher=LAUNCHER, runPolicy={"stallTimeoutSeconds": TIMEOUT}))
    stalled, _ = job.until_succeeded()

    assert (stalled["outcome"], stalled["reason"]) == ("Failed", "Stalled")
    lasted = datetime.fromisoformat(stalled["endTime"]) - datetime.fromisoformat(stalled["launchTime"])
    assert lasted >= timedelta(seconds=CHATTY_SECONDS + TIMEOUT - 2)
    assert f"step {CHATTY_SECONDS}" in job.logs("pi-launcher")

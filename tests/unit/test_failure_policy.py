"""What the policy makes of each thing that can happen to a job's pods. docs/failures.md is the prose."""

from datetime import timedelta

import pytest

from mpiflow.job import names, ssh
from mpiflow.job.model import format_time
from mpiflow.job.parts import Part
from mpiflow.job.status import Cause
from mpiflow.job.steps import Action
from tests.builders import ELASTIC, template
from tests.unit.world import NODE_PRESSURE, OVER_LIMIT, World, running

LAUNCHER, WORKER, OTHER_WORKER = "pi-launcher", "pi-worker-0", "pi-worker-1"
NO_RETRY = {"backoffLimit": 0}
STORAGE_LIMIT = {"template": template(resources={"limits": {"ephemeral-storage": "1Mi"}})}
WITH_SIDECAR = {"template": template()}
WITH_SIDECAR["template"]["spec"]["containers"].append(
    {"name": "istio-proxy", "image": "example.invalid/istio"}
)


def lose_node(world, pod):
    world.silence_node(pod)
    world.run(50)
    world.notice_silent_node(pod)


def evict_for_node_pressure(code):
    return lambda world, pod: world.begin_kubelet_eviction(pod, NODE_PRESSURE, code)


DISRUPTIONS = [
    pytest.param(World.evict, "EvictionByEvictionAPI", id="drained"),
    pytest.param(World.preempt, "PreemptionByScheduler", id="preempted"),
    pytest.param(World.delete, "Deleted", id="deleted"),
    pytest.param(World.vanish, "Deleted", id="vanished"),
    pytest.param(evict_for_node_pressure(137), "Evicted", id="killed under node pressure"),
    pytest.param(evict_for_node_pressure(0), "Evicted", id="exits 0 under node pressure"),
]


@pytest.fixture(params=["watching", "down"])
def unless_operator_is_down(request):
    """Plays what happens to a world, with the operator there to see it or not."""

    def play(world, story):
        if request.param == "down":
            world.stop_operator()
        story()
        world.run(10)
        if request.param == "down":
            world.start_operator()
        world.run(10)

    return play


@pytest.mark.parametrize(("disrupt", "reason"), DISRUPTIONS)
@pytest.mark.parametrize("sign_is_late_by", [-2, 0, 2])
@pytest.mark.parametrize("worker", [{}, WITH_SIDECAR], ids=["plain", "sidecar"])
def test_a_launcher_that_dies_of_a_lost_worker_is_requeued_for_free(disrupt, reason, sign_is_late_by, worker):
    world = running(run_policy=NO_RETRY, worker=worker)
    healthy = world.uid(OTHER_WORKER)
    signs = [lambda: disrupt(world, WORKER), lambda: world.exit(LAUNCHER, 205)]
    for sign in reversed(signs) if sign_is_late_by > 0 else signs:
        sign()
        world.run(abs(sign_is_late_by) - (sign_is_late_by > 0))
    world.run_until("Running", attempt=2)
    assert (world.outcomes, world.status.failures) == ([("Disrupted", reason)], 0)
    assert WORKER in world.status.attempts[0].message
    assert world.uid(OTHER_WORKER) == healthy
    assert {"WorkerLost", "AttemptDisrupted"} <= {event.reason for event in world.events}


@pytest.mark.parametrize(("disrupt", "_"), DISRUPTIONS)
def test_a_worker_lost_while_the_operator_is_down_still_excuses_the_launcher(disrupt, _):
    world = running(run_policy=NO_RETRY)
    world.stop_operator()
    disrupt(world, WORKER)
    world.exit(LAUNCHER, 205)
    world.run(3000).start_operator()
    world.run_until("Running", attempt=2)
    assert world.status.failures == 0


@pytest.mark.parametrize(("disrupt", "reason"), DISRUPTIONS)
@pytest.mark.parametrize("stop_code", [0, 1, 143], ids=["MPICH", "Open MPI", "killed"])
def test_a_disrupted_launcher_is_requeued_whatever_it_exits_with(
    disrupt, reason, stop_code, unless_operator_is_down
):
    world = running(run_policy=NO_RETRY)
    world.stop_codes[names.LAUNCHER] = stop_code
    old_worker = world.uid(WORKER)
    unless_operator_is_down(world, lambda: disrupt(world, LAUNCHER))
    assert (world.outcomes, world.status.state) == ([("Disrupted", reason)], "Running")
    assert world.uid(WORKER) != old_worker


def test_a_launcher_that_is_deleted_exits_0_and_is_confirmed_within_one_second_has_not_succeeded():
    world = running()
    world.delete(LAUNCHER)
    world.exit(LAUNCHER, 0)
    world.end(LAUNCHER)
    world.delete(LAUNCHER, force=True)
    assert world.run(1).outcomes == [("Disrupted", "Deleted")]


@pytest.mark.parametrize("remove", [World.delete, World.evict])
@pytest.mark.parametrize("launcher", [{}, WITH_SIDECAR], ids=["plain", "sidecar"])
def test_an_exit_0_from_before_the_request_to_stop_is_a_success(remove, launcher, unless_operator_is_down):
    world = running(launcher=launcher)

    def story():
        world.exit(LAUNCHER, 0)
        remove(world.run(2), LAUNCHER)

    unless_operator_is_down(world, story)
    assert (world.status.state, world.launched) == ("Succeeded", [LAUNCHER])
    assert LAUNCHER not in world.pods


@pytest.mark.parametrize("pod", [LAUNCHER, WORKER])
@pytest.mark.parametrize("code", [0, 137])
def test_passing_a_storage_limit_is_the_jobs_own_failure(pod, code, unless_operator_is_down):
    world = running(run_policy=NO_RETRY, launcher=STORAGE_LIMIT, worker=STORAGE_LIMIT)
    unless_operator_is_down(world, lambda: world.begin_kubelet_eviction(pod, OVER_LIMIT, code))
    assert (world.outcomes, world.status.state) == ([("Failed", "StorageLimitExceeded")], "Failed")
    assert world.status.message.startswith(f"{pod} was evicted: Usage of EmptyDir")
    assert world.status.attempts[0].exit_code == code


@pytest.mark.parametrize("pod", [LAUNCHER, WORKER])
@pytest.mark.parametrize(("code", "reason"), [(137, "OOMKilled"), (128, "StartError"), (3, "Error")])
def test_a_crash_is_named_with_pod_reason_and_exit_code(pod, code, reason, unless_operator_is_down):
    world = running(run_policy=NO_RETRY)
    unless_operator_is_down(world, lambda: world.exit(pod, code, reason))
    assert (world.outcomes, world.status.state) == ([("Failed", reason)], "Failed")
    assert f"{pod} exited with code {code}" in world.status.message
    assert world.status.completion_time


@pytest.mark.parametrize("launcher_is_later_by", [-10, -2, 0, 2, 200])
def test_crashed_workers_and_the_launcher_that_dies_with_them_cost_one_retry(launcher_is_later_by):
    world = running(worker={"restartPolicy": "Never"}, run_policy={"restartOnWorkerLoss": False})
    signs = [
        lambda: [world.exit(each, 1) for each in (WORKER, OTHER_WORKER)],
        lambda: world.exit(LAUNCHER, 1),
    ]
    if launcher_is_later_by == -10:  # The workers died first, but their kubelets are slow to say so.
        died = world.now
        signs[1]()
        world.stuck.add("pi-launcher-2")
        world.run(10)
        world.now, later = died, world.now
        signs[0]()
        world.now = later
        world.stuck.clear()
    else:
        for sign in reversed(signs) if launcher_is_later_by < 0 else signs:
            sign()
            world.run(max(launcher_is_later_by, 1))
    assert (world.run(60).status.state, world.status.failures) == ("Running", 1)


def test_workers_that_go_down_with_a_disrupted_launcher_cost_nothing():
    world = running(run_policy=NO_RETRY)
    world.stop_codes[names.LAUNCHER] = None
    world.evict(LAUNCHER)
    world.run(1).exit(WORKER, 1)
    assert world.run_until("Running", attempt=2).status.failures == 0


@pytest.mark.parametrize(
    "worker", [{}, STORAGE_LIMIT, WITH_SIDECAR], ids=["plain", "storage limit", "sidecar"]
)
def test_a_worker_that_exits_0_under_a_running_launcher_is_no_failure(worker):
    world = running(run_policy=NO_RETRY, worker=worker)
    finished = world.uid(WORKER)
    world.exit(WORKER, 0)
    assert world.run(60).uid(WORKER) == finished
    assert world.status.replica_statuses["Worker"].succeeded == 1
    world.exit(LAUNCHER, 0)
    assert world.run(2).outcomes == [("Succeeded", "Completed")]


@pytest.mark.parametrize(("disrupt", "_"), DISRUPTIONS)
def test_a_lost_worker_is_replaced_and_a_launcher_that_lives_on_is_left_alone(disrupt, _):
    world = running(run_policy=NO_RETRY, launcher=ELASTIC)
    lost = world.uid(WORKER)
    disrupt(world, WORKER)
    assert world.run(5).uid(WORKER) != lost
    assert (world.status.state, world.launched, world.status.ready_workers) == ("Running", [LAUNCHER], "2/2")


@pytest.mark.parametrize(
    ("disrupt", "reason"), [*DISRUPTIONS, pytest.param(lose_node, "NodeLost", id="node")]
)
def test_restart_on_worker_loss(disrupt, reason):
    world = running(run_policy=NO_RETRY | {"restartOnWorkerLoss": True})
    disrupt(world, WORKER)
    assert world.run(2).outcomes == [("Disrupted", reason)]
    assert world.run_until("Running", attempt=2).has_ended(LAUNCHER)  # Halted, so its log is kept.


@pytest.mark.parametrize(("seconds", "state"), [(290, "Running"), (310, "Failed")])
def test_a_lost_worker_excuses_an_elastic_launcher_for_five_minutes(seconds, state):
    world = running(run_policy=NO_RETRY, launcher=ELASTIC)
    world.evict(WORKER)
    world.run(seconds).exit(LAUNCHER, 1)
    assert world.run(10).status.state == state


def test_a_launcher_that_hangs_on_a_dead_node_until_its_worker_is_evicted_is_excused():
    world = running(run_policy=NO_RETRY, launcher=ELASTIC)
    lose_node(world, WORKER)
    assert world.run(300).waiting == "NodeLost"
    world.evict(WORKER, "DeletionByTaintManager")
    world.run(90).exit(LAUNCHER, 1)
    assert world.run_until("Running", attempt=2).status.failures == 0


def test_the_nodes_leases_are_checked_before_a_final_verdict():
    world = running(run_policy=NO_RETRY)
    world.silence_node(WORKER)
    world.exit(LAUNCHER, 255)
    assert world.run_until("Running", attempt=2).outcomes == [("Disrupted", "NodeLost")]


def test_a_launcher_on_a_dead_node_is_locked_out_before_the_next_one_starts():
    world = running(run_policy=NO_RETRY)
    key, worker = world.parts[Part.SECRET]["data"][ssh.PUBLIC_KEY], world.uid(WORKER)
    lose_node(world, LAUNCHER)
    assert world.run(300).waiting == "NodeLost"
    world.evict(LAUNCHER, "DeletionByTaintManager")
    assert world.run(59).launched == [LAUNCHER]
    assert "waiting for it to stop" in world.status.message

    world.run(10)
    assert (world.outcomes, world.status.state) == ([("Disrupted", "DeletionByTaintManager")], "Running")
    assert world.parts[Part.SECRET]["data"][ssh.PUBLIC_KEY] != key
    assert world.uid(WORKER) != worker
    assert LAUNCHER not in world.pods


def test_the_next_launcher_waits_out_the_last_ones_grace_period():
    world = running()
    world.stop_codes[names.LAUNCHER] = None
    world.delete(LAUNCHER)
    assert "pi-launcher-2" not in world.run(29).pods
    assert world.run(10).status.state == "Running"


@pytest.mark.parametrize(
    ("restart_policy", "limit", "code", "runs"),
    [
        (None, None, 1, 7),
        ("OnFailure", 2, 1, 3),
        ("Never", None, 1, 1),
        ("Never", 3, 1, 4),
        ("ExitCode", 3, 1, 1),
        ("ExitCode", 3, 127, 1),
        ("ExitCode", 3, 128, 4),
        ("ExitCode", 3, 137, 4),
        (None, 12, 1, 13),
    ],
)
def test_how_often_a_launcher_that_always_fails_is_run(restart_policy, limit, code, runs):
    world = World(launcher={"restartPolicy": restart_policy}, run_policy={"backoffLimit": limit})
    for attempt in range(1, runs + 1):
        world.run_until("Running", attempt).exit(world.launcher, code)
    world.run_until("Failed").run(600)
    assert len(world.launched) == runs
    assert [name for name in world.pods if "launcher" in name] == world.launched[-10:]


@pytest.mark.parametrize(("code", "kept"), [(1, True), (255, True), (137, False)])
def test_workers_are_kept_unless_mpirun_was_killed(code, kept):
    world = running()
    worker = world.uid(WORKER)
    world.exit(LAUNCHER, code)
    assert (world.run_until("Running", attempt=2).uid(WORKER) == worker) is kept


@pytest.mark.parametrize("creation", [None, "AtStartup"])
@pytest.mark.parametrize("in_place", [False, True])
def test_a_worker_that_keeps_crashing_fails_the_job_by_name(creation, in_place):
    policy = "OnFailure" if in_place else "Never"
    world = World(
        run_policy={"backoffLimit": 2},
        launcher=ELASTIC,
        worker={"restartPolicy": policy},
        launcherCreationPolicy=creation,
    )
    world.stuck.add(OTHER_WORKER)
    for _ in range(3):
        assert not world.run(10).status.finished
        (world.restart_in_place if in_place else world.exit)(WORKER, 1)
    assert world.run(2).status.verdict.reason == "BackoffLimitExceeded"
    assert world.status.message.startswith(f"{WORKER} exited with code 1")


def test_a_worker_that_exits_0_before_mpirun_starts_has_failed():
    world = World(run_policy=NO_RETRY)
    world.stuck.add(OTHER_WORKER)
    world.run(2).exit(WORKER, 0)
    assert world.run(2).outcomes == [("Failed", "WorkerExited")]


@pytest.mark.parametrize("pod", [LAUNCHER, WORKER])
def test_a_pod_that_its_kubelet_refuses_is_made_again_for_free(pod):
    world = World(run_policy=NO_RETRY)
    world.stuck.add(pod)
    world.run(2).refuse(pod)
    world.stuck.clear()
    assert world.run_until("Running").outcomes == [("Disrupted", "OutOfcpu")]


def test_failing_on_a_stale_dns_cache_is_free_once_and_the_next_launcher_waits_it_out():
    world = running(run_policy=NO_RETRY)
    world.evict(WORKER)
    evicted = world.now
    world.exit(LAUNCHER, 205)
    world.run_until("Running", attempt=2).exit(world.launcher, 255)
    world.run_until("Running", attempt=3).exit(world.launcher, 255)
    assert world.now - evicted >= timedelta(seconds=30)
    assert [reason for _, reason in world.run_until("Failed").outcomes[1:]] == ["StaleAddress", "Error"]


def test_a_launcher_with_few_ssh_tries_is_excused_once_however_late_it_starts():
    world = running(run_policy=NO_RETRY)
    world.stuck.add("pi-launcher-2")
    world.evict(WORKER)
    world.exit(LAUNCHER, 205)
    world.run(120).stuck.clear()
    world.run_until("Running", attempt=2).exit(world.launcher, 255)
    world.run_until("Running", attempt=3).exit(world.launcher, 255)
    assert [reason for _, reason in world.run_until("Failed").outcomes[1:]] == ["StaleAddress", "Error"]


def test_under_at_startup_failing_before_the_workers_are_up_is_free():
    world = World(run_policy=NO_RETRY, launcherCreationPolicy="AtStartup")
    world.stuck.add(WORKER)
    world.run(2).exit(LAUNCHER, 255)
    world.run(60).stuck.clear()
    assert world.run_until("Running", attempt=2).outcomes == [("Disrupted", "WorkersNotReady")]


def test_workers_that_take_a_minute_cost_no_launch():
    world = World(run_policy=NO_RETRY)
    world.stuck.add(WORKER)
    assert world.run(60).launched == []
    world.stuck.clear()
    assert world.run_until("Running").launched == [LAUNCHER]


def pauses_between_disruptions(world, running_for):
    pauses = []
    while not world.status.finished:
        world.run(running_for).evict(world.launcher)
        evicted, attempt = world.now, world.status.attempt
        while not world.status.finished and (world.status.attempt, world.status.state) != (
            attempt + 1,
            "Running",
        ):
            world.run(1)
        pauses.append((world.now - evicted).total_seconds())
    return pauses[:-1]


def test_requeues_half_a_minute_apart_do_not_back_off():
    assert len(set(pauses_between_disruptions(running(), 30))) == 1


def test_requeues_in_quick_succession_back_off_and_meet_the_disruption_limit():
    world = World().run_until("Running")
    pauses = pauses_between_disruptions(world, 0)
    assert pauses == sorted(pauses) and pauses[0] == pauses[1] and 200 < pauses[-1] <= 300
    assert (world.status.attempt, world.status.verdict.reason) == (20, "DisruptionLimitExceeded")


def test_a_long_attempt_starts_the_count_of_disruptions_afresh():
    world = World(run_policy={"disruptionLimit": 2})
    for attempt, seconds in enumerate([10, 400, 10, 400, 10], start=1):
        world.run_until("Running", attempt).run(seconds).evict(world.launcher)
    world.run_until("Running", attempt=6).evict(world.launcher)
    assert world.run_until("Failed").status.verdict.reason == "DisruptionLimitExceeded"


def test_each_launcher_is_told_its_attempt():
    world = running()
    world.exit(LAUNCHER, 1)
    world.run_until("Running", attempt=2)
    for name, attempt in ((LAUNCHER, "1"), ("pi-launcher-2", "2")):
        assert {"name": "MPIFLOW_ATTEMPT", "value": attempt} in world.pods[name]["spec"]["containers"][0][
            "env"
        ]


def test_a_startup_timeout_frees_the_pods_and_tries_again_later():
    world = World(run_policy=NO_RETRY | {"startupTimeoutSeconds": 60})
    world.stuck.add(WORKER)
    assert world.run(59).pods
    assert (world.run(6).pods, world.waiting) == ({}, "BackOff")
    world.stuck.clear()
    assert world.run_until("Running").outcomes == [("Stopped", "StartupTimeout")]


def test_waiting_for_quota_does_not_use_up_the_startup_timeout():
    world = World(run_policy={"startupTimeoutSeconds": 60})
    world.refusals[Action.CREATE_WORKERS] = Cause(reason="QuotaExceeded")
    assert world.run(600).waiting == "QuotaExceeded"
    world.refusals.clear()
    assert world.run_until("Running").outcomes == []


def test_a_launcher_that_falls_silent_fails_and_is_retried():
    world = World(run_policy={"stallTimeoutSeconds": 100}).run_until("Running")
    for _ in range(10):
        world.last_output = world.run(90).now
    assert world.run(99).outcomes == []
    assert (world.run(1).outcomes, world.status.failures) == ([("Failed", "Stalled")], 1)
    assert world.run_until("Running", attempt=2).has_ended(LAUNCHER)


def test_a_stalled_launcher_that_ignores_sigterm_keeps_its_log():
    world = running(run_policy={"stallTimeoutSeconds": 100})
    world.stop_codes[names.LAUNCHER] = None
    assert world.run_until("Running", attempt=2).has_ended(LAUNCHER)


def test_a_stalled_launcher_on_a_silent_node_is_given_up():
    world = running(run_policy={"stallTimeoutSeconds": 100})
    world.silence_node(LAUNCHER)
    assert LAUNCHER not in world.run_until("Running", attempt=2).pods


def test_a_launcher_that_never_logs_has_stalled():
    world = World(run_policy={"stallTimeoutSeconds": 100}).run_until("Running")
    assert world.run(100).outcomes == [("Failed", "Stalled")]


def test_a_log_that_was_just_rotated_is_no_stall():
    world = World(run_policy={"stallTimeoutSeconds": 100}).run_until("Running")
    for _ in range(10):
        world.last_output = world.run(90).now
    world.last_output = None
    assert world.run(99).outcomes == []
    assert world.run(101).outcomes == [("Failed", "Stalled")]


def test_a_log_that_cannot_be_read_is_no_stall():
    world = running(run_policy={"stallTimeoutSeconds": 100})
    world.refusals[Action.READ_LAST_OUTPUT] = Cause(reason="LogUnavailable")
    assert (world.run(1000).outcomes, world.waiting) == ([], "LogUnavailable")


def test_a_deadline_is_kept_across_an_operator_restart():
    world = World(run_policy={"activeDeadlineSeconds": 10})
    world.stuck.add(WORKER)
    world.run(3).stop_operator()
    world.run(3).start_operator()
    assert not world.run(3).status.finished
    assert world.run(1).status.verdict.reason == "DeadlineExceeded"


def test_a_sidecar_that_never_exits_does_not_hold_the_job():
    world = running(launcher=WITH_SIDECAR)
    world.exit(LAUNCHER, 0)
    assert world.run(0).status.state == "Succeeded"
    assert world.run(35).has_ended(LAUNCHER)


def test_deleting_what_a_finished_job_left_gives_its_workflow_nothing_to_do():
    world = running()
    world.exit(LAUNCHER, 0)
    verdict = world.run_until("Succeeded").status
    world.parts.clear()
    for name in list(world.pods):
        world.delete(name)
        assert world.run(0).plan.done
    assert (world.run(600).pods, world.parts, world.status) == ({}, {}, verdict)


def test_a_worker_that_saves_through_a_long_grace_period_still_excuses_the_launcher():
    patient = template()
    patient["spec"]["terminationGracePeriodSeconds"] = 600
    world = running(run_policy=NO_RETRY, launcher=ELASTIC, worker={"template": patient})
    world.evict(WORKER)
    world.run(320).exit(LAUNCHER, 205)
    assert world.run(10).outcomes == [("Disrupted", "EvictionByEvictionAPI")]


def test_a_launcher_whose_own_failure_looks_like_sshs_gets_exactly_its_retries():
    world = World(run_policy={"backoffLimit": 3}, mpiImplementation="MPICH")
    for attempt in range(1, 5):
        world.run_until("Running", attempt=attempt).exit(world.launcher, 255)
    assert world.run_until("Failed").outcomes == [("Failed", "Error")] * 4


def test_a_failure_minutes_after_a_requeue_is_not_blamed_on_dns():
    world = running(run_policy=NO_RETRY)
    world.evict(WORKER)
    world.exit(LAUNCHER, 205)
    world.run_until("Running", attempt=2).run(330).exit(world.launcher, 1)
    assert world.run_until("Failed").outcomes[1:] == [("Failed", "Error")]


def test_attempts_that_wait_long_and_never_run_count_against_the_disruption_limit():
    world = World(run_policy={"disruptionLimit": 2})
    world.stuck.add(WORKER)
    for _ in range(2):
        world.run(900).refuse(WORKER)
    assert world.run_until("Failed").status.verdict.reason == "DisruptionLimitExceeded"


def test_our_own_annotations_in_a_template_are_not_believed():
    copied = template({"mpiflow.io/refreshed": "x", "mpiflow.io/eviction": "x", "mine": "kept"})
    world = running(launcher={"template": copied})
    assert world.pods[LAUNCHER]["metadata"]["annotations"]["mine"] == "kept"
    world.exit(LAUNCHER, 0)
    assert world.run_until("Succeeded").outcomes == [("Succeeded", "Completed")]


@pytest.mark.parametrize("code", [0, 1])
def test_a_native_sidecar_that_restarts_is_no_crash(code):
    worker = {"template": template()}
    worker["template"]["spec"]["initContainers"] = [{"name": "proxy", "restartPolicy": "Always"}]
    world = running(run_policy=NO_RETRY, worker=worker)
    last = {"terminated": {"exitCode": code, "finishedAt": format_time(world.now)}}
    backing_off = {"name": "proxy", "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": last}
    world.set_status(WORKER, initContainerStatuses=[backing_off])
    assert (world.run(60).status.state, world.status.failures) == ("Running", 0)


@pytest.mark.parametrize("message", [NODE_PRESSURE, OVER_LIMIT], ids=["node pressure", "storage limit"])
@pytest.mark.parametrize(("evicted_after", "down_for"), [(2, 10), (20, 10), (600, 10), (600, 7200)])
def test_a_kubelet_that_evicts_only_a_launchers_sidecar_undoes_no_success(message, evicted_after, down_for):
    world = running(launcher=WITH_SIDECAR)
    world.stop_operator()
    world.exit(LAUNCHER, 0)
    world.run(evicted_after).evict_sidecars(LAUNCHER, message)
    world.run(down_for).start_operator()
    assert world.run(5).outcomes == [("Succeeded", "Completed")]


@pytest.mark.parametrize(("deleted_after", "outcome"), [(None, "Disrupted"), (60, "Succeeded")])
def test_once_its_events_have_expired_a_deleted_launchers_exit_0_needs_other_evidence(deleted_after, outcome):
    world = running()
    world.stop_codes[names.LAUNCHER] = 0
    world.stop_operator()
    if deleted_after:
        world.exit(LAUNCHER, 0)
        world.run(deleted_after)
    world.delete(LAUNCHER)
    world.run(7200).start_operator()
    assert world.run(5).outcomes[0][0] == outcome


@pytest.mark.parametrize(
    ("remove", "halted"),
    [(World.collect_garbage, False), (World.collect_garbage, True), (World.vanish, False)],
)
def test_a_launcher_that_goes_with_no_word_from_its_kubelet_is_locked_out(remove, halted):
    world = running(run_policy={"restartOnWorkerLoss": True})
    key = world.parts[Part.SECRET]["data"][ssh.PUBLIC_KEY]
    world.silence_node(LAUNCHER)
    if halted:
        world.evict(WORKER)
    remove(world.run(2), LAUNCHER)
    assert world.run_until("Running", attempt=2).parts[Part.SECRET]["data"][ssh.PUBLIC_KEY] != key


@pytest.mark.parametrize("pod", [LAUNCHER, WORKER])
def test_a_job_that_keeps_evicting_itself_ends_with_the_cause(pod):
    world = World(run_policy={"disruptionLimit": 3})
    for attempt in (1, 2, 3):
        world.run_until("Running", attempt).run(400)
        world.begin_kubelet_eviction(world.launcher if pod == LAUNCHER else pod, NODE_PRESSURE, 137)
    assert world.run_until("Failed").status.verdict.reason == "DisruptionLimitExceeded"
    assert NODE_PRESSURE in world.status.message and "request what they use" in world.status.message


@pytest.mark.parametrize("creation", [None, "AtStartup", "WaitForWorkersReady"])
def test_a_gang_that_only_waits_is_never_failed_by_its_schedulers_timeouts(creation):
    gang = {"schedulingPolicy": {"scheduler": "yunikorn"}, "disruptionLimit": 1}
    world = World(run_policy=gang, launcherCreationPolicy=creation)
    world.schedules = False
    for _ in range(3):
        for pod in list(world.run(400).pods):
            world.set_status(pod, phase="Failed", reason="ResourceReservationTimeout")
    world.run(1).schedules = True
    assert world.run_until("Running").outcomes == [("Stopped", "ResourceReservationTimeout")] * 3


@pytest.mark.parametrize("observed", [True, False])
def test_edits_to_a_job_of_kueues_are_not_taken_for_an_eviction(observed):
    world = World(labels={names.KUEUE_LABEL: "team"}).run_until("Running")
    world.manifest["spec"]["mpiReplicaSpecs"]["Worker"]["template"] = template(args=["--verbose"])
    world.edit()
    if observed:
        world.run(5)
    world.edit(backoffLimit=1)
    world.edit(backoffLimit=2)
    assert world.run(60).outcomes == []


def test_the_longest_grace_period_is_read():
    patient = template()
    patient["spec"]["terminationGracePeriodSeconds"] = 2**63 - 1
    world = running()
    world.pods[WORKER]["spec"] |= patient["spec"]
    world.evict(WORKER)
    world.exit(LAUNCHER, 205)
    assert world.run_until("Running", attempt=2).status.failures == 0


def test_our_annotations_on_a_pod_may_be_edited_to_anything():
    world = running()
    for name, pod in world.pods.items():
        numbers = (names.WORKERS_ANNOTATION, names.GENERATION_ANNOTATION, names.FAILURES_ANNOTATION)
        pod["metadata"]["annotations"] |= dict.fromkeys((*numbers, names.REFRESHED_ANNOTATION), "text")
        world.changed(name)
    world.run(5).exit(LAUNCHER, 0)
    assert world.run(2).status.state == "Succeeded"

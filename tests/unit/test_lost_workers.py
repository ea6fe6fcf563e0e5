"""When an exit 0 is believed, and when a launcher is left alone after losing a worker."""

import pytest

from tests.builders import ELASTIC, SCRIPT
from tests.unit.mpirun import ABORTS, OPEN_MPI_4, OPEN_MPI_5
from tests.unit.world import NODE_PRESSURE, World, running

LAUNCHER, WORKER, OTHER_WORKER = "pi-launcher", "pi-worker-1", "pi-worker-0"
NO_RETRY = {"backoffLimit": 0}
SUCCESS = [("Succeeded", "Completed")]

DISRUPTIONS = {
    "evicted": lambda world: world.evict(WORKER),
    "deleted": lambda world: world.delete(WORKER),
    "vanished": lambda world: world.vanish(WORKER),
    "node pressure": lambda world: world.begin_kubelet_eviction(WORKER, NODE_PRESSURE, 0),
    "scaled away": lambda world: world.scale(1),
}
CRASHES = {
    "SIGKILL": lambda world: world.exit(WORKER, 137),
    "SIGTERM": lambda world: world.exit(WORKER, 0),
    "OOM killer": lambda world: world.exit(WORKER, 137, "OOMKilled"),
    "only its rank": lambda world: None,
}
ENDS = {name: ({}, abort) for name, abort in ABORTS.items()}
ENDS |= {f"{name}, wrapped": (SCRIPT, abort.hidden) for name, abort in ABORTS.items()}


def each(name, table):
    return pytest.mark.parametrize(name, table.values(), ids=table.keys())


def logging(world, seconds):
    for _ in range(seconds // 5):
        world.run(5).log(LAUNCHER)
    return world


def lose_and_abort(world, lose, abort, loss_shows_after):
    signs = [lambda: lose(world), lambda: world.abort(LAUNCHER, abort)]
    first, second = reversed(signs) if loss_shows_after > 0 else signs
    first()
    world.run(abs(loss_shows_after))
    second()
    return world.run_until("Running", attempt=2)


@each("lose", DISRUPTIONS)
@each("end", ENDS)
def test_a_disruption_is_free_however_mpirun_ends(lose, end):
    for loss_shows_after in (-2, 0, 1):
        world = World(launcher=end[0], run_policy=NO_RETRY).run_until("Running").run(3)
        (attempt, _) = lose_and_abort(world, lose, end[1], loss_shows_after).status.attempts
        assert (attempt.outcome, world.status.failures) == ("Disrupted", 0)


@each("lose", CRASHES)
@each("end", ENDS)
def test_a_crash_costs_one_retry_however_mpirun_ends(lose, end):
    for loss_shows_after in (-2, 0, 2):
        world = World(launcher=end[0]).run_until("Running").run(3)
        (attempt, _) = lose_and_abort(world, lose, end[1], loss_shows_after).run(5).status.attempts
        assert (attempt.outcome, world.status.failures) == ("Failed", 1)


@each("lose", DISRUPTIONS | {"SIGKILL": CRASHES["SIGKILL"]})
@pytest.mark.parametrize("operator_is_down", [False, True])
def test_a_script_that_logs_elsewhere_is_judged_by_the_pods(lose, operator_is_down):
    world = running(launcher=SCRIPT)
    if operator_is_down:
        world.stop_operator()
    lose(world)
    world.run(2).abort(LAUNCHER, OPEN_MPI_5.unlogged)
    world.run(5).start_operator()
    assert world.run_until("Running", attempt=2).outcomes != SUCCESS


def test_a_crash_that_shows_after_the_exit_0_is_named():
    world = running(run_policy=NO_RETRY)
    world.abort(LAUNCHER, OPEN_MPI_5)
    world.run(1).exit(WORKER, 137, "OOMKilled")
    assert world.run_until("Failed").status.message.startswith(f"{WORKER} exited with code 137 (OOMKilled)")


def test_a_shell_that_outlives_an_mpirun_killed_for_memory_has_not_succeeded():
    world = running(launcher=SCRIPT, run_policy=NO_RETRY)
    world.exit(LAUNCHER, 0, "OOMKilled")
    assert world.run(5).outcomes == [("Failed", "OOMKilled")]
    assert list(world.pods) == [LAUNCHER]  # Ranks outlive an mpirun that is killed.


@pytest.mark.parametrize("launcher", [{}, SCRIPT, ELASTIC], ids=["mpirun", "script", "elastic"])
def test_a_healthy_job_waits_for_nothing_but_its_launchers_final_status(launcher):
    world = running(launcher=launcher)
    world.log(LAUNCHER, "[mpiexec@pi-launcher] Launch arguments: ssh pi-worker-0\n=   EXIT CODE: 99")
    world.exit(LAUNCHER, 0)
    assert world.run(1).outcomes == SUCCESS


@pytest.mark.parametrize(("worker_dies", "state"), [(False, "Succeeded"), (True, "Failed")])
def test_without_the_log_a_lost_worker_has_time_to_show(worker_dies, state):
    world = running(run_policy=NO_RETRY)
    world.exit(LAUNCHER, 0)
    world.end(LAUNCHER)
    world.silence_node(LAUNCHER)
    if worker_dies:
        world.run(1).exit(WORKER, 137)
    assert world.run(6).status.state == state


@each("lose", DISRUPTIONS | CRASHES)
def test_a_worker_lost_after_mpirun_had_finished_changes_nothing(lose):
    world = running()
    world.stop_operator()
    world.exit(LAUNCHER, 0)
    lose(world.run(5))
    world.run(60).start_operator()
    assert world.run(2).outcomes == SUCCESS


@each("lose", DISRUPTIONS)
@pytest.mark.parametrize("stop_code", [0, 1])
def test_an_mpirun_that_hangs_is_stopped_and_requeued_for_free(lose, stop_code):
    world = running(run_policy=NO_RETRY)
    world.stop_codes["launcher"] = stop_code
    lose(world)
    assert [outcome for outcome, _ in world.run(15).outcomes] == ["Disrupted"]
    assert "mpirun cannot go on without it" in world.status.attempts[0].message
    assert world.run(10).status.state == "Running"


def test_mpirun_is_not_stopped_while_the_lost_worker_uses_its_grace_period():
    world = running()
    world.stop_codes["worker"] = None
    world.evict(WORKER)
    assert world.run(29).outcomes == []
    assert world.run(3).outcomes == [("Disrupted", "EvictionByEvictionAPI")]


@pytest.mark.parametrize("code", [0, 1])
def test_a_launcher_that_may_not_be_stopped_is_no_more_believable(code):
    world = running(run_policy=NO_RETRY | {"restartOnWorkerLoss": False})
    world.preempt(WORKER)
    assert logging(world, 900).outcomes == []
    world.exit(LAUNCHER, code)
    assert world.run(5).outcomes == [("Disrupted", "PreemptionByScheduler")]


@pytest.mark.parametrize("lose", [lambda w: w.evict("pi-worker-2"), lambda w: w.scale(2)])
def test_mpirun_does_not_miss_a_worker_that_came_after_it(lose):
    world = running()
    world.scale(3)
    lose(world.run(30))
    world.run(60).exit(LAUNCHER, 0)
    assert world.run(2).outcomes == SUCCESS


@each("lose", DISRUPTIONS | {"SIGKILL": CRASHES["SIGKILL"]})
@pytest.mark.parametrize("seconds", [2, 900])
def test_an_elastic_launcher_outlives_its_worker(lose, seconds):
    world = running(launcher=ELASTIC)
    lose(world)
    world.run(seconds).exit(LAUNCHER, 0)
    assert world.run(2).outcomes == SUCCESS


@each("lose", DISRUPTIONS | {"SIGKILL": CRASHES["SIGKILL"]})
@pytest.mark.parametrize("seconds", [70, 900])
def test_a_script_that_logs_on_outlives_its_worker(lose, seconds):
    world = running(launcher=SCRIPT)
    lose(world)
    world.run(1).log(LAUNCHER, OPEN_MPI_4.last_lines)
    logging(world, seconds).exit(LAUNCHER, 0)
    assert world.run(2).outcomes == SUCCESS


def test_a_script_that_ran_on_and_finished_while_the_operator_was_down_has_succeeded():
    world = running(launcher=SCRIPT)
    world.evict(WORKER)
    world.run(5).stop_operator()
    logging(world, 100).exit(LAUNCHER, 0)
    world.run(60).start_operator()
    assert world.run(2).outcomes == SUCCESS


def test_a_script_must_run_on_after_each_loss():
    world = running(launcher=SCRIPT)
    world.evict(WORKER)
    logging(world, 120).evict(OTHER_WORKER)
    logging(world, 10).exit(LAUNCHER, 0)
    assert world.run(5).outcomes == [("Disrupted", "EvictionByEvictionAPI")]


def test_a_script_that_ran_on_answers_for_its_own_failure():
    world = running(launcher=SCRIPT, run_policy=NO_RETRY)
    world.evict(WORKER)
    logging(world, 400).exit(LAUNCHER, 1)
    assert world.run(5).outcomes == [("Failed", "Error")]


def blip(world, pod):
    world.silence_node(pod)
    world.notice_silent_node(pod)
    logging(world, 5).revive_node(pod)


LATER = {
    "nothing": lambda world: None,
    "another eviction": lambda world: world.evict(OTHER_WORKER),
    "a node's blip": lambda world: blip(world, OTHER_WORKER),
    "a status without our fields": World.write_status_as_upstream,
}


@each("then", LATER)
def test_a_script_that_open_mpi_5_has_misled_is_left_alone_and_not_believed(then):
    """As in `mpirun train && evaluate`."""
    world = running(launcher=SCRIPT)
    world.evict(WORKER)
    world.run(1).log(LAUNCHER, OPEN_MPI_5.last_lines)
    then(logging(world, 120))
    assert logging(world, 1200).outcomes == []
    world.exit(LAUNCHER, 0)
    assert [outcome for outcome, _ in world.run(5).outcomes] == ["Disrupted"]


def test_an_old_abort_with_no_lost_worker_is_the_scripts_business():
    """As in `until mpirun true; do sleep 5; done; mpirun solve`."""
    world = running(launcher=SCRIPT)
    world.log(LAUNCHER, OPEN_MPI_5.last_lines)
    logging(world, 100).exit(LAUNCHER, 0)
    assert world.run(2).outcomes == SUCCESS


@pytest.mark.parametrize("every", [60, 3600])
def test_a_hung_programs_warnings_do_not_show_that_it_runs_on(every):
    warning = "One or more tensors were submitted to be reduced\nMissing ranks:" if every == 60 else "slow"
    world = running(launcher=SCRIPT, run_policy=NO_RETRY)
    world.preempt(WORKER)
    for second in range(60, 420, 60):
        world.run(60)
        if (second - 60) % every == 0:
            world.log(LAUNCHER, warning)
    assert world.run(40).outcomes == [("Disrupted", "PreemptionByScheduler")]


@pytest.mark.parametrize(("lose", "failures"), [(DISRUPTIONS["evicted"], 0), (CRASHES["SIGKILL"], 1)])
@pytest.mark.parametrize("launcher", [SCRIPT, ELASTIC])
def test_a_stall_that_a_lost_worker_explains_is_put_down_to_it(launcher, lose, failures):
    world = running(launcher=launcher, run_policy={"stallTimeoutSeconds": 90})
    world.last_output = world.now
    lose(world)
    assert "logged nothing for 90 s" in world.run(100).status.attempts[0].message
    assert world.status.failures == failures


@pytest.mark.parametrize("launcher", [{}, SCRIPT], ids=["mpirun", "script"])
def test_a_worker_that_was_replaced_before_the_launcher_started_is_no_loss(launcher):
    world = World(launcher=launcher, run_policy={"restartOnWorkerLoss": False})
    world.stuck.add(LAUNCHER)
    world.run(10).evict(WORKER)
    world.run(400).stuck.clear()
    world.run_until("Running").run(5).exit(LAUNCHER, 0)
    assert world.run(2).outcomes == SUCCESS


def test_the_loss_of_a_later_worker_does_not_hide_that_of_one_of_mpiruns():
    world = running()
    world.scale(3)
    world.run(60).evict(WORKER)
    world.evict("pi-worker-2")
    assert world.run(15).outcomes == [("Disrupted", "EvictionByEvictionAPI")]


def test_a_script_that_falls_silent_after_a_loss_is_requeued_for_free():
    world = running(launcher=SCRIPT, run_policy=NO_RETRY)
    world.preempt(WORKER)
    assert world.run(300).outcomes == []
    assert world.run(90).outcomes == [("Disrupted", "PreemptionByScheduler")]


@pytest.mark.parametrize("code", [0, 1])
def test_a_scripts_last_words_after_a_hang_do_not_show_that_it_ran_on(code):
    world = running(launcher=SCRIPT, run_policy=NO_RETRY | {"restartOnWorkerLoss": False})
    world.preempt(WORKER)
    world.run(600).log(LAUNCHER, "the collective timed out")
    world.run(5).exit(LAUNCHER, code)
    assert world.run(5).outcomes == [("Disrupted", "PreemptionByScheduler")]


@pytest.mark.parametrize("launcher", [{}, SCRIPT], ids=["mpirun", "script"])
def test_a_launcher_that_falls_silent_with_a_node_is_requeued_before_the_eviction(launcher):
    world = running(launcher=launcher, run_policy=NO_RETRY)
    world.silence_node(WORKER)
    world.run(50).notice_silent_node(WORKER)
    assert world.run(100).outcomes == [("Disrupted", "NodeLost")]


@pytest.mark.parametrize("logs", [True, False])
def test_a_node_that_only_lost_its_kubelet_for_a_while_costs_nothing(logs):
    world = running()
    world.silence_node(WORKER)
    world.run(50).notice_silent_node(WORKER)
    (logging(world, 250) if logs else world.run(40)).revive_node(WORKER)
    world.run(600).scale(3)
    world.run(200).exit(LAUNCHER, 0)
    assert world.run(2).outcomes == SUCCESS


@pytest.mark.parametrize("abort", [OPEN_MPI_4, OPEN_MPI_5, ABORTS["Open MPI 4, rank first"]])
def test_a_retry_is_given_back_once_the_dead_node_shows(abort):
    world = running()
    dead = world.uid(WORKER)
    world.silence_node(WORKER)
    world.abort(LAUNCHER, abort)
    assert world.run(50).status.failures == 1
    world.notice_silent_node(WORKER)
    assert (world.run(1).outcomes[0], world.status.failures) == (("Disrupted", "NodeLost"), 0)
    assert (world.run(300).status.state, world.status.failures) == ("Running", 0)
    assert world.uid(WORKER) != dead


def test_a_failure_well_before_a_node_died_stays_counted():
    world = running()
    world.exit(LAUNCHER, 1)
    world.run(30).silence_node(WORKER)
    world.run(50).notice_silent_node(WORKER)
    assert world.run(300).status.failures == 1


@pytest.mark.parametrize("final_status_after", [4, 20])
def test_an_sshd_whose_kubelet_is_slow_to_report_its_end_costs_one_retry(final_status_after):
    world = running()
    world.exit(WORKER, 0)
    world.silence_node(WORKER)
    world.abort(LAUNCHER, OPEN_MPI_4)
    world.run(final_status_after).silent_nodes.clear()
    assert (world.run(30).status.state, world.status.failures) == ("Running", 1)


def test_a_script_that_hides_a_failure_to_reach_new_workers_is_excused_once():
    world = running(launcher=SCRIPT, run_policy=NO_RETRY)
    world.evict(LAUNCHER)
    for attempt in (2, 3):
        world.run_until("Running", attempt).abort(world.launcher, ABORTS["MPICH, ssh first"].hidden)
    assert world.run_until("Failed").outcomes[1:] == [("Disrupted", "StaleAddress"), ("Failed", "Aborted")]


@pytest.mark.parametrize("code", [0, 137])
@pytest.mark.parametrize("next_launcher_fails_first", [False, True])
def test_a_workers_end_that_shows_only_under_the_next_launcher_costs_one_retry(
    code, next_launcher_fails_first
):
    world = running()
    died = world.now
    world.abort(LAUNCHER, OPEN_MPI_4)
    world.run_until("Running", attempt=2)
    if next_launcher_fails_first:
        world.exit(world.launcher, 255)
    world.now, now = died, world.now
    world.exit(WORKER, code)
    world.now = now
    world.run_until("Running", attempt=3)
    assert world.outcomes == [("Failed", "Error"), ("Disrupted", "WorkersNotReady")]

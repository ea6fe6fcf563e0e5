"""Drives the policy through random orders of events, and checks what must hold whatever the order."""

import copy

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from mpiflow.job import names, ssh
from mpiflow.job.parts import Part
from mpiflow.job.steps import Action
from tests.builders import SCRIPT
from tests.unit.mpirun import ABORTS
from tests.unit.world import NODE_PRESSURE, World

OTHER_LIMITS = ("DeadlineExceeded", "DisruptionLimitExceeded")

picks = st.integers(0, 5)
# For how many rounds the operator gets to act on what has just happened. It may be cut off at any.
rounds = st.sampled_from([0, 1, 2, 9])
some_settings = st.fixed_dictionaries(
    {
        "run_policy": st.fixed_dictionaries(
            {},
            optional={
                "backoffLimit": st.sampled_from([0, 1]),
                "restartOnWorkerLoss": st.just(True),
                "cleanPodPolicy": st.just("All"),
                "activeDeadlineSeconds": st.just(60),
            },
        ),
        "launcherCreationPolicy": st.sampled_from([None, "AtStartup", "WaitForWorkersReady"]),
        "mpiImplementation": st.sampled_from(["OpenMPI", "MPICH"]),
    }
)


class CheckedWorld(World):
    """Knows what really happened, which the policy can only infer."""

    def __init__(self, **spec):
        super().__init__(**spec)
        self.is_script = spec.get("launcher") == SCRIPT
        self.own_faults = 0
        self.work_is_done = self.proof_is_lost = False
        self.hosts = {}  # By a launcher's UID: the UIDs of the workers in which it has ranks.
        self.alive = {}  # Launchers that may be running, by UID: their node, and the key that they hold.

    def add(self, manifest):
        assert not self.status.finished, "a finished job ran again"
        super().add(manifest)
        if self.role(manifest["metadata"]["name"]) == names.LAUNCHER:
            self.workers_at_launch = self.worker_uids()

    def _perform(self, step, snapshot):
        if step.action is Action.OPEN_GATE:
            self.workers_at_launch = self.worker_uids()
        return super()._perform(step, snapshot)

    def worker_uids(self):
        return {self.uid(name) for name in self.pods if self.role(name) == names.WORKER}

    def start(self, name):
        if self.role(name) == names.LAUNCHER:
            assert name not in self.launched, "an attempt was launched twice"
            assert not self.work_is_done or self.proof_is_lost, "work that was done is run again"
            self.work_is_done = self.proof_is_lost = False
            self.hosts[self.uid(name)] = self.workers_at_launch
            key = self.parts[Part.SECRET]["data"][ssh.PUBLIC_KEY]
            for node, its_key in self.alive.values():
                assert node in self.silent_nodes and its_key != key, "two launchers run at once"
            self.alive[self.uid(name)] = self.pods[name]["spec"]["nodeName"], key
        super().start(name)

    def exit(self, name, code, reason=""):
        self.alive.pop(self.uid(name), None)
        if name in self.undisturbed() and code != 137 and not self.events_of(self.uid(name)):
            self.hosts.pop(self.uid(name), None)  # Only an mpirun that ends by itself takes its ranks along.
        super().exit(name, code, reason)

    def read_log(self, activity, snapshot):
        """Only mpirun's own log can show that a worker was lost after its end, and not before."""
        self.proof_is_lost |= self.work_is_done and (self.is_script or not self.has_log(self.launcher))
        return super().read_log(activity, snapshot)

    def ranks_run(self):
        return set().union(*self.hosts.values()) & set(map(self.uid, self.undisturbed(names.WORKER)))

    def has_all_its_workers(self):
        return self.hosts[self.uid(self.launcher)] <= set(map(self.uid, self.undisturbed(names.WORKER)))

    def undisturbed(self, role=None):
        """Running pods that nobody has told to stop."""
        return [
            name
            for name, pod in self.pods.items()
            if role in (None, self.role(name))
            and self.is_running(name)
            and self.is_reachable(name)
            and not (self.is_deleting(name) or "activeDeadlineSeconds" in pod["spec"])
        ]

    def finish_work(self):
        attempt = self.status.open_attempt
        if attempt and self.launcher in self.undisturbed() and self.has_all_its_workers():
            self.exit(self.launcher, 0)
            self.work_is_done = True
            self.tick()  # Kubernetes' times have whole seconds, and a tie with an eviction goes to it.


class Job(RuleBasedStateMachine):
    world = None

    @initialize(
        settings=st.just({}) | some_settings,
        launcher=st.sampled_from([{}, {}, SCRIPT]),
        stop_code=st.sampled_from([0, 143, None]),
        head_start=st.sampled_from([0, 1, 5]),
    )
    def submit(self, settings, launcher, stop_code, head_start):
        self.world = CheckedWorld(launcher=launcher, **copy.deepcopy(settings))
        self.world.stop_codes[names.LAUNCHER] = stop_code
        self.world.run(head_start)
        self.verdict = None

    def act(self, rounds):
        for _ in range(rounds if self.world.watched else 0):
            self.world.take_round()
            self.the_verdict_is_right_and_final()

    def let_it_get_going(self):
        for _ in range(40):
            if self.world.status.state not in (None, "Starting", "Restarting"):
                break
            self.world.run(1)

    def choose(self, candidates, pick):
        return [candidates[pick % len(candidates)]] if candidates else []

    @rule(seconds=st.sampled_from([1, 1, 2, 4, 10, 40]))
    def time_passes(self, seconds):
        self.world.run(seconds)

    @rule(rounds=rounds)
    def kubelets_act_before_the_operator(self, rounds):
        self.world.tick()
        self.act(rounds)

    @rule(pick=picks, how=st.sampled_from([World.evict, World.preempt, World.delete]), rounds=rounds)
    def a_pod_is_removed(self, pick, how, rounds):
        for name in self.choose(list(self.world.pods), pick):
            how(self.world, name)
        self.act(rounds)

    @rule(pick=picks, code=st.sampled_from([0, 137]), rounds=rounds)
    def a_kubelet_evicts_a_pod(self, pick, code, rounds):
        for name in self.choose(self.world.undisturbed(), pick):
            self.world.begin_kubelet_eviction(name, NODE_PRESSURE, code)
        self.act(rounds)

    @rule(pick=picks, rounds=rounds)
    def a_kubelet_refuses_a_pod(self, pick, rounds):
        pending = [name for name, pod in self.world.pods.items() if pod["status"]["phase"] == "Pending"]
        for name in self.choose(pending, pick):
            self.world.refuse(name)
        self.act(rounds)

    @rule(pick=picks, rounds=rounds)
    def a_node_dies(self, pick, rounds):
        for name in self.choose(self.world.undisturbed(), pick):
            self.world.silence_node(name)
            self.world.notice_silent_node(name)
            self.act(rounds)
            if name in self.world.pods:
                self.world.evict(name, "DeletionByTaintManager")

    @rule(
        pick=picks,
        how=st.sampled_from([World.evict, World.vanish]),
        launcher_first=st.booleans(),
        abort=st.sampled_from([None, *ABORTS.values()]),
        rounds=rounds,
    )
    def mpirun_dies_of_a_lost_worker(self, pick, how, launcher_first, abort, rounds):
        """With no `abort` it hangs."""
        world = self.world
        abort = abort and (abort.hidden if world.is_script else abort)
        self.let_it_get_going()
        if world.status.state != "Running" or world.launcher not in world.undisturbed():
            return
        launcher = world.launcher
        for worker in self.choose(world.undisturbed(names.WORKER), pick):
            if abort and launcher_first:
                world.abort(launcher, abort)
                self.act(rounds)
            if worker in world.pods:
                how(world, worker)
            self.act(rounds)
            if abort and launcher in world.pods and world.is_running(launcher):
                world.abort(launcher, abort)

    @rule(pick=picks, code=st.sampled_from([1, 137, 255]), rounds=rounds)
    def a_pod_crashes(self, pick, code, rounds):
        for name in self.choose(self.world.undisturbed(), pick):
            self.world.exit(name, code)
            self.world.own_faults += 1
        self.act(rounds)

    @precondition(lambda self: len(self.world.launched) > 1)
    @rule(rounds=rounds)
    def the_work_is_done(self, rounds):
        self.world.finish_work()
        self.act(rounds)

    @rule(rounds=rounds)
    def the_user_suspends_or_resumes(self, rounds):
        self.world.edit(suspend=not self.world.job.spec.run_policy.suspend)
        self.act(rounds)

    @rule(workers=st.sampled_from([None, 1, 2, 3]), rounds=rounds)
    def the_user_scales_or_restarts(self, workers, rounds):
        self.world.scale(workers) if workers else self.world.request_restart()
        self.act(rounds)

    @rule(stays_down=st.booleans())
    def the_operator_and_its_workflow_are_lost(self, stays_down):
        self.world.stop_operator()
        if not stays_down:
            self.world.start_operator()

    @invariant()
    def the_verdict_is_right_and_final(self):
        world, status = self.world, self.world.status
        assert status.failures <= world.own_faults, "a disruption was counted"
        assert self.verdict in (None, status.verdict)
        self.verdict = status.verdict
        if status.holds("Succeeded"):
            assert world.work_is_done
        if status.holds("Failed"):
            assert status.completion_time
            assert status.failures > world.job.backoff_limit or status.verdict.reason in OTHER_LIMITS
        assert all(attempt.reason and attempt.outcome for attempt in status.attempts[:-1])

    def teardown(self):
        """Left in peace, every job ends and leaves nothing running or held."""
        if (world := self.world) is None:
            return
        if not world.watched:
            world.start_operator()
        world.run(10)
        world.edit(suspend=False)
        for _ in range(100):
            if world.run(10).plan.done:
                break
            world.finish_work()
        self.the_verdict_is_right_and_final()
        assert world.plan.done, f"stuck: {world.status.to_manifest()}"
        assert not world.undisturbed(names.LAUNCHER) and not world.ranks_run()
        assert len(world.undisturbed()) <= world.status.workers, "workers run that the status does not count"
        assert not any(pod["metadata"].get("finalizers") for pod in world.pods.values())


TestJob = Job.TestCase
TestJob.settings = settings(
    max_examples=200,
    stateful_step_count=30,
    derandomize=True,
    deadline=None,
    phases=[Phase.generate],  # Shrinking takes minutes.
    database=None,
    suppress_health_check=list(HealthCheck),
)

"""What makes a sweep valid, what it decides, and what Optuna proposes for it."""

import itertools
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from activities import proposals
from mpiflow.job import documents, names
from mpiflow.job.model import LONG_AGO
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.options import Options
from mpiflow.job.status import Attempt, Cause, Status
from mpiflow.job.tuning import policy, sweep, trials
from mpiflow.job.tuning.ledger import Ledger
from mpiflow.job.tuning.policy import SweepAction, SweepFacts
from mpiflow.job.tuning.status import Standing, TrialRecord, TrialState
from tests.builders import mpijob, mpisweep, template

ROOT = Path(__file__).parents[2]


def spec_of(name="tune", **fields):
    return sweep.check(name, mpisweep(**fields)["spec"])


def space(**dimension):
    return {"searchSpace": {"lr": dimension}}


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"paralelTrials": 2}, "^spec.paralelTrials: unknown field$"),
        ({"trial": {"image": "x", "command": "y", "gpus": 1}}, "^spec.trial.gpus: unknown field$"),
        ({"objective": {"metric": "loss", "direction": "min"}}, "^spec.objective.direction: "),
        ({"trial": {"template": mpijob(launcher={"template": template(command=5)})}}, r"\[0\].command: "),
        ({"algorithm": "tpe"}, "^spec.maxTrials: required"),
        ({"searchSpace": {}}, "^spec.searchSpace: "),
        ({"searchSpace": {"a b": {"type": "choice", "values": [1]}}}, "^spec.searchSpace: 'a b'"),
        ({"name": "t" * 53}, "longer than 63"),
        (space(type="float", low=0, max=1), "^spec.searchSpace.lr.low: unknown field$"),
        (space(type="float", min=0, max=1), "^spec.searchSpace.lr: a grid needs a step"),
        (space(type="float", min=0, max=1, step=0), "^spec.searchSpace.lr: step must be"),
        (space(type="float", min=0, max=1, log=True), "^spec.searchSpace.lr: log needs a min above 0"),
        (space(type="float", min=0, max=1e15, step=1e-300), "^spec.searchSpace.lr: step is too small"),
        (space(type="int", min=0.5, max=3), "^spec.searchSpace.lr: .* whole numbers"),
        (space(type="int", min=3, max=1), "^spec.searchSpace.lr: min is more than max"),
        (space(type="int", min=1, max=5000), "^spec.maxTrials: required"),
        (space(type="int", min=1, max=10**6), "^spec.searchSpace: the grid has more than"),
        (space(type="choice"), "^spec.searchSpace.lr: a choice needs values"),
        (space(type="choice", values=[1, 1.0]), "^spec.searchSpace.lr: .* twice"),
        (space(type="choice", values=[1], max=2), "^spec.searchSpace.lr: a choice takes only values"),
        (space(type="choice", values=[[1]]), r"^spec.searchSpace.lr.values\[0\]: must be a string"),
        (space(type="choice", values=["x" * 9000]) | {"algorithm": "tpe", "maxTrials": 999}, "has room for"),
    ],
)
def test_a_mistake_is_refused_by_name(fields, complaint):
    with pytest.raises(trials.InvalidError, match=complaint):
        spec_of(**fields)


def search(spec, objective, batch=1):
    """Each batch knows only what a status would hold. The latest batch is still running."""
    past = []
    while len(past) < spec.trial_count:
        drawn = proposals.propose(spec, 1, past, min(batch, spec.trial_count - len(past)))
        past = [t.but(state=TrialState.SUCCEEDED, value=objective(**t.parameters)) for t in past]
        past += [TrialRecord(name="", state=TrialState.RUNNING, parameters=each) for each in drawn]
    return [each.parameters for each in past]


def test_a_grid_visits_every_point_once():
    axes = {
        "a": {"type": "float", "min": 0.1, "max": 0.35, "step": 0.1},
        "b": {"type": "choice", "values": [1, True, "sgd"]},
        "c": {"type": "int", "min": 4, "max": 5},
    }
    points = search(spec_of(searchSpace=axes, maxTrials=99), lambda **_: 0, batch=4)
    expected = itertools.product([0.1, 0.2, 0.3], [1, True, "sgd"], [4, 5])
    assert sorted(repr(tuple(point.values())) for point in points) == sorted(map(repr, expected))


def test_a_grid_repeats_no_point_under_another_seed():
    """A restore gives the sweep a new UID, and with it a new seed."""
    spec, past = spec_of(**space(type="float", min=0, max=1, step=0.1)), []
    for seed in range(11):
        (drawn,) = proposals.propose(spec, seed, past, 1)
        past.append(TrialRecord(name="", state=TrialState.RUNNING, parameters=drawn))
    assert len({trial.parameters["lr"] for trial in past}) == 11


def test_a_grid_keeps_the_order_of_earlier_releases():
    """In any other, a sweep that runs through an upgrade would repeat some points and miss others."""
    points = search(spec_of(**space(type="int", min=0, max=7)), lambda lr: lr, batch=3)
    assert [point["lr"] for point in points] == [7, 2, 1, 6, 0, 4, 3, 5]


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_tpe_closes_in_on_the_optimum_and_random_does_not(direction, sign):
    def late_error(algorithm):
        spec = spec_of(
            **space(type="float", min=-10, max=10),
            objective={"metric": "loss", "direction": direction},
            algorithm=algorithm,
            maxTrials=60,
        )
        drawn = [each["lr"] for each in search(spec, lambda lr: sign * (lr - 3) ** 2, batch=2)]
        assert len(set(drawn)) == 60
        return sorted(abs(each - 3) for each in drawn[30:])[15]

    assert late_error("tpe") < 2 < late_error("random")


def test_the_operator_and_the_client_start_without_optuna():
    program = (
        "import sys, worker.main, worker.operator, mpiflow.client.aio; sys.exit('optuna' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, cwd=ROOT)


def facts(stored="Running", *, planned=5, parallel=2, **fields):
    states = {
        TrialState(state.title()): fields.pop(state)
        for state in map(str.lower, TrialState)
        if state in fields
    }
    return SweepFacts(
        status=Standing(state=stored), planned=planned, parallel=parallel, states=states, **fields
    )


@pytest.mark.parametrize(
    ("given", "state", "step"),
    [
        pytest.param(facts(None), "Running", None, id="the state is stored before any step"),
        pytest.param(facts(lacks_tensorboard=True), "Running", "CreateTensorBoard 1", id="logs come first"),
        pytest.param(facts(), "Running", "ProposeTrials 2", id="free places are filled"),
        pytest.param(facts(succeeded=4), "Running", "ProposeTrials 1", id="up to the last trial"),
        pytest.param(facts(proposed=1), "Running", "CreateTrials 1", id="stored trials before new ones"),
        pytest.param(facts(running=3), "Running", None, id="a lower limit cancels nothing"),
        pytest.param(facts(succeeded=5, best="b"), "Succeeded", None, id="all have run"),
        pytest.param(facts(cancelled=5), "Failed", None, id="none has a value"),
        pytest.param(facts(failed=1, max_failed=1), "Running", "ProposeTrials 2", id="failures at the limit"),
        pytest.param(facts(failed=2, max_failed=1), "Failed", None, id="failures past it"),
        pytest.param(facts(goal_reached=True, running=1), "Stopping", None, id="the goal ends it early"),
        pytest.param(facts("Stopping", stopped=True, running=1, uncancelled=1), "Stopping", "CancelTrials 1"),
        pytest.param(
            facts("Invalid", problem="typo", failed=1), "Invalid", None, id="a bad edit is not final"
        ),
        pytest.param(facts("Invalid", problem="typo", stopped=True), "Stopped", None),
        pytest.param(facts("Succeeded", succeeded=2), "Succeeded", None, id="a verdict is final"),
        pytest.param(facts("Succeeded", succeeded=2, generation=1), "Running", None, id="until an edit"),
        pytest.param(facts("Failed", failed=1, max_failed=1, generation=1), "Running", None),
        pytest.param(facts("Failed", failed=2, max_failed=1, generation=1), "Failed", None),
        pytest.param(facts("Stopped", cancelled=1, generation=1), "Running", None),
        pytest.param(facts("Stopped", cancelled=1, stopped=True, generation=1), "Stopped", None),
        pytest.param(facts("Succeeded", succeeded=1, goal_reached=True, generation=1), "Succeeded", None),
        pytest.param(facts("Succeeded", succeeded=5, stopped=True, generation=1), "Succeeded", None),
        pytest.param(facts("Succeeded", succeeded=4, failed=1, generation=1), "Succeeded", None),
        pytest.param(facts("Succeeded", problem="too many", generation=1), "Invalid", None),
    ],
)
def test_decide(given, state, step):
    plan = policy.decide(given)
    assert (plan.status.state, [f"{s.action} {s.size}" for s in plan.steps]) == (
        state,
        [step] if step else [],
    )


def test_a_refusal_is_published_rather_than_repeated():
    plan = policy.decide(facts(), Cause(reason="OptunaMissing", message="install it"))
    assert (plan.steps, plan.publish, plan.status.message) == ((), True, "install it")


@settings(derandomize=True)
@given(
    st.dictionaries(st.sampled_from(TrialState), st.integers(0, 9)), st.integers(1, 60), st.integers(1, 20)
)
def test_no_plan_passes_a_limit_or_ends_under_a_running_trial(states, planned, parallel):
    now = facts(planned=planned, parallel=parallel, max_failed=5).but(states=states)
    plan = policy.decide(now)
    assert not (plan.status.finished and now.active)
    for step in plan.steps:
        if step.action is SweepAction.PROPOSE:
            assert now.active + step.size <= parallel
            assert now.count() + step.size <= planned


@pytest.mark.parametrize("page", ["docs/trials.md", "docs/sweeps.md"])
def test_the_trials_and_sweeps_in_the_docs_are_valid(page):
    blocks = [part.partition("```")[0] for part in (ROOT / page).read_text().split("```yaml\n")[1:]]
    found = [document for block in blocks for document in documents.read(block.encode())]
    checked = [sweep.check("tune", each["spec"]) for each in found if each.get("kind") == "MPISweep"]
    checked += [trials.from_file(each, "a1", {}) for each in found if "name" in each]
    assert checked


def ledger(image, stored, job_status):
    """Of a sweep that now has `image`, and whose one trial was made with a mistyped one."""

    def read(image):
        manifest = mpisweep(trial={"image": image, "command": "train"})
        manifest["metadata"] |= {"namespace": "default", "uid": "u", "resourceVersion": "1", "generation": 1}
        trial = {"name": "tune-0", "parameters": {"x": 2}, **stored}
        return sweep.MPISweep.read(manifest | {"status": {"state": "Running", "trials": [trial]}})

    job = (first := read("typo")).trial_job(first.spec, 0)
    found = job_status and MPIJob.read(job | {"status": job_status.to_manifest()}, Options())
    return Ledger(read(image), lambda name: found)


def actions(ledger):
    return [step.action for step in policy.decide(ledger.facts()).steps]


def test_a_trial_that_cannot_start_says_why_and_takes_the_corrected_template():
    stuck = Status(message="no such image").with_condition("Waiting", True, "ErrImagePull", "", LONG_AGO)
    waiting = ledger("typo", {"state": "Pending"}, stuck)
    assert policy.decide(waiting.facts()).status.message.startswith("tune-0: no such image; until it")

    edited = ledger("right", {"state": "Pending"}, stuck)
    assert (actions(edited), edited.discardable) == ([], [])  # The status comes first.
    stored = edited.trials[0].to_manifest()
    assert actions(ledger("right", stored, stuck)) == [SweepAction.DISCARD]
    gone = ledger("right", stored, None)
    assert (actions(gone), gone.uncreated) == ([SweepAction.CREATE], [0])


@pytest.mark.parametrize(
    "status",
    [
        Status().with_attempt(Attempt(number=1, start_time=LONG_AGO, launch_time=LONG_AGO)),
        Status(attempt=11).with_condition("Running", False, "", "", LONG_AGO),
    ],
)
def test_a_trial_that_has_launched_keeps_its_job(status):
    edited = ledger("right", {"state": "Pending"}, status)
    assert (edited.outdated, edited.trials[0].state) == ([], TrialState.PENDING)


AXES = {
    "a": {"type": "choice", "values": [True, "1", 2.5]},
    "b": {"type": "float", "min": 0, "max": 1, "step": 0.1},
}
VALUES = {"a": "1", "b": 0.3}


def restored(uid="new", *, without=None, labels=None, **changes):
    """A sweep with no status, and the ownerless second trial of one whose UID was `old`."""

    def read(uid, status, **fields):
        manifest = mpisweep(**{"searchSpace": AXES} | fields)
        manifest["metadata"] |= {"namespace": "default", "uid": uid, "resourceVersion": "1", "generation": 1}
        return sweep.MPISweep.read(manifest | {"status": status})

    old = read("old", {"trials": [{"name": "", "state": "Proposed", "parameters": VALUES}] * 2})
    job = old.trial_job(old.spec, 1)
    del job["metadata"]["ownerReferences"]
    job["metadata"]["annotations"].pop(without, None)
    job["metadata"]["labels"] |= labels or {}
    return Ledger(read(uid, {}, **changes), {"tune-1": MPIJob.read(job, Options())}.get)


@pytest.mark.parametrize(
    "found",
    [
        restored(),
        restored(trial={"image": "edited", "command": "train"}),
        restored(without=names.SWEEP_UID_ANNOTATION, labels={names.VELERO_RESTORE_LABEL: "nightly"}),
    ],
)
def test_a_restored_trial_is_taken_back_with_its_parameters_and_never_discarded(found):
    assert [(each.state, each.parameters) for each in found.trials] == [
        ("Cancelled", {}),
        ("Pending", VALUES),
    ]
    assert ([job.name for job in found.orphans], found.outdated) == (["tune-1"], [])
    for algorithm in ("grid", "tpe"):
        assert proposals.propose(found.sweep.spec.but(algorithm=algorithm), 1, found.trials, 1)


@pytest.mark.parametrize(
    "found",
    [
        pytest.param(restored("old"), id="its user took it out of the sweep"),
        pytest.param(restored(without=names.SWEEP_UID_ANNOTATION), id="nothing says that it was restored"),
        restored(objective={"metric": "f1", "direction": "maximize"}),
        restored(searchSpace={"a": AXES["a"]}),
        restored(searchSpace=AXES | {"b": {"type": "float", "min": 0, "max": 1, "step": 0.5}}),
    ],
)
def test_any_other_job_with_a_trials_name_is_not(found):
    assert (found.trials, found.orphans) == ([], [])

"""From a trial's file to its pods, and from its output to its metrics."""

import copy
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpiflow.job import checkpoints, documents, names, restores, templates
from mpiflow.job.agenda import Agenda
from mpiflow.job.facts import Facts, Terms
from mpiflow.job.model import LONG_AGO
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.options import Options
from mpiflow.job.spec import MAX_METRICS
from mpiflow.job.status import Cause, Status
from mpiflow.job.steps import Action, Note, StepResult
from mpiflow.job.tuning import fallback, metrics, parameters, scripts, trials
from tests.builders import mpijob, template

FILE = {"name": "tune", "image": "mpi", "command": "train"}


def pods(file, values=None):
    job = MPIJob.read(trials.from_file(file, "a1", values or {}), Options())
    launcher = templates.launcher(job, 1, {}, held=False, workers_present=job.worker_count)
    return job, launcher, list(templates.workers(job, range(job.worker_count), "", {}))


def main(pod):
    return pod["spec"]["containers"][0]


def test_three_fields_make_a_trial():
    job, launcher, (worker,) = pods(FILE)
    assert (job.name, job.clean_pod_policy, job.spec.trial.adaptive) == ("tune-a1", "Running", False)
    assert main(worker)["resources"] == {"requests": {"cpu": "1", "memory": "1Gi"}}
    for pod in (launcher, worker):
        labels = pod["metadata"]["labels"]
        assert (labels["mpiflow.io/experiment"], labels["mpiflow.io/trial"]) == ("tune", "a1")
        assert main(pod)["lifecycle"] == {"preStop": {"exec": {"command": ["/mpiflow/trial/cleanup.sh"]}}}
        assert {"/mpiflow/trial", "/mpiflow/checkpoint"} < {m["mountPath"] for m in main(pod)["volumeMounts"]}


def test_the_optional_fields():
    nfs = {"server": "files", "path": "/export", "containerMountPath": "/data"}
    sizes = {"workers": 3, "cpuNum": 0.5, "memorySize": "2Gi", "gpuNum": 4}
    storage = {"checkpoint": {"storageClass": "efs", "storageSize": "9Gi"}, "nfs": nfs}
    job, launcher, workers = pods(FILE | sizes | storage | {"imagePullSecrets": [{"name": "hub"}]})
    assert (len(workers), job.spec.slots_per_worker) == (3, 4)
    assert main(workers[0])["resources"] == {
        "requests": {"cpu": "0.5", "memory": "2Gi"},
        "limits": {"nvidia.com/gpu": 4},
    }
    assert checkpoints.claim_spec(job.spec.checkpoint) == {
        "accessModes": ["ReadWriteMany"],
        "resources": {"requests": {"storage": "9Gi"}},
        "storageClassName": "efs",
    }
    for pod in (launcher, *workers):
        assert pod["spec"]["imagePullSecrets"] == [{"name": "hub"}]
        assert {"name": "nfs", "nfs": {"server": "files", "path": "/export"}} in pod["spec"]["volumes"]
        assert {"name": "nfs", "mountPath": "/data"} in main(pod)["volumeMounts"]


@pytest.mark.parametrize("bare", [False, True])
def test_a_whole_job_keeps_what_it_says(bare):
    own_hook = {"preStop": {"sleep": {"seconds": 5}}}
    whole = mpijob(
        "tune", worker={"template": template(lifecycle=own_hook)}, checkpoint={"storageSize": "5Gi"}
    )
    whole["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "research"}
    before = copy.deepcopy(whole)
    job, launcher, workers = pods(whole if bare else {"name": "tune", "template": whole}, {"lr": "$(HOME)"})
    assert whole == before
    assert (job.name, job.kueue_queue, job.spec.checkpoint.storage_size) == ("tune-a1", "research", "5Gi")
    assert (main(launcher)["command"], main(workers[0])["lifecycle"]) == (["mpirun"], own_hook)
    assert {"name": "OMPI_MCA_orte_fork_agent", "value": scripts.RUN} in main(launcher)["env"]
    assert "$(HOME)" not in str([launcher, workers])  # The kubelet would expand it.


@pytest.mark.parametrize(
    ("file", "values", "complaint"),
    [
        (FILE | {"worker": 2}, {}, "^worker: unknown field$"),
        (FILE | {"cpu_num": 2}, {}, "^cpu_num: unknown field$"),
        (FILE | {"checkpoint": {"storageclass": "x"}}, {}, "^checkpoint.storageclass: unknown field$"),
        (FILE | {"nfs": {"server": "x", "path": "/"}}, {}, "^nfs.containerMountPath: Field required$"),
        (FILE | {"memorySize": "1GB"}, {}, "^memorySize: not a quantity"),
        (FILE | {"command": ["sleep", 1]}, {}, "^command: must be shell text"),
        (FILE | {"metrics": "loss"}, {}, "^metrics: .* valid list"),
        (FILE | {"metrics": ["val loss"]}, {}, r"^metrics\[0\]: "),
        (FILE | {"name": "Tune"}, {}, "^name: "),
        (FILE | {"name": "t" * 60}, {}, "longer than 63"),
        ({"name": "tune", "command": "x"}, {}, "^image must be set"),
        (FILE | {"template": mpijob()}, {}, "^image cannot be set beside template"),
        ({"name": "tune", "command": "x", "template": mpijob()}, {}, "^command: the template's launcher"),
        ({"name": "tune", "template": {"spec": {}}}, {}, "^template.spec.mpiReplicaSpecs.Launcher: "),
        (mpijob(run_policy={"backofLimit": 1}), {}, "^spec.runPolicy.backofLimit: unknown field$"),
        (mpijob(launcher={"replicas": 2}), {}, "^spec.mpiReplicaSpecs.Launcher.replicas: must be 1$"),
        (mpijob(launcher={"template": template(command=5)}), {}, r"containers\[0\].command: .* valid list"),
        (mpijob(launcher={"template": template(args=[5])}), {}, r"containers\[0\].args\[0\]: .* string"),
        (FILE, {"a b": 1}, "'a b' must start with a letter"),
        (FILE, {"a-b": 1, "A_b": 2}, "would both be MPIFLOW_PARAM_A_B"),
        (FILE, {"a": "\0"}, "NUL"),
    ],
)
def test_a_mistake_is_refused_by_name(file, values, complaint):
    with pytest.raises(trials.InvalidError, match=complaint):
        trials.from_file(file, "a1", values)


def test_parameters_are_typed_only_where_nothing_is_lost():
    numbers = {"a": "1e-3", "b": "8", "c": "true"}
    texts = {"d": "007", "e": "null", "f": "[1]", "g": "1\n", "h": "9" * 30}
    assert parameters.typed(numbers | texts) == {"a": 0.001, "b": 8, "c": True} | texts


def test_a_learning_rate_is_a_number_as_it_is_to_kubectl():
    assert documents.read(b"values: [1e-3, 3E4, '1e-3', 1e]") == [{"values": [0.001, 30000, "1e-3", "1e"]}]


def result(text, *names):
    tally = metrics.Tally(names)
    tally.read(text)
    return tally.result("the log")


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("loss=0.31 accuracy=9.1e-1", {"loss": 0.31, "accuracy": 0.91}),
        ("loss=3\r\nloss=2\rloss = -1.", {"loss": -1}),
        ("[1,0]<stdout>:2027-01-02T10:00:00Z val/top-1=.5, n=2;", {"val/top-1": 0.5, "n": 2}),
        ("\x1b[32mloss\x1b[0m=\x1b[1m4\x1b[0m", {"loss": 4}),
        ("loss=9 loss=1,234.5 rate=0,5 a=1,b=2, 3", {"a": 1, "b": 2}),
        pytest.param(
            f"a={'1' * 10**6}x b=.{'1' * 10**6} c=1e{'1' * 10**6} d=1", {"d": 1}, id="endless digits"
        ),
        ("ip=10.0.0.1 size=3MB --lr=0.1 mode=inference at=10:30 day=2027-01-02 a==1", {}),
    ],
)
def test_metrics(output, expected):
    assert result(output).metrics == expected


@pytest.mark.parametrize(
    "value",
    [
        "   0.25",
        "tensor(0.2500)",
        "tensor(2.5000e-01, device='cuda:0', grad_fn=<NllLossBackward0>)",
        "tensor([0.2500], dtype=torch.float16)",
        "np.float32(0.25)",
        "array(0.25)",
        "Array(0.25, dtype=float32, weak_type=True)",
        "tf.Tensor(0.25, shape=(), dtype=float32)",
        "<tf.Tensor: shape=(), dtype=float32, numpy=0.25>",
        "Decimal('0.25')",
    ],
)
def test_a_scalar_is_read_however_it_is_printed(value):
    assert result(f"loss=9\nloss={value} f1=1", "loss", "f1").metrics == {"loss": 0.25, "f1": 1}


@pytest.mark.parametrize("names", [(), ("loss", "f1")])
@pytest.mark.parametrize(
    "value",
    ["tensor(nan)", "np.float64(-inf)", "None", "", "secret", "tensor([1., 2.])", "exp(2)", "[1]", "3MB"],
)
def test_no_earlier_value_stands_in_for_the_last(value, names):
    found = result(f"loss=0.01\nloss={value} f1=1", *names)
    assert found.metrics == {"f1": 1}
    assert "loss" in found.message
    assert "secret" not in found.message


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 20_000), st.integers(1_000, 70_000), st.sampled_from(["0.125", "tensor(0.5)", "None"]))
def test_a_log_reads_the_same_however_long_its_lines_and_chunks(before, chunk, last):
    log = f"loss=9\n{'loss=8 ' * before}loss={last} {'val_loss=7 ' * 15_000}\n"
    tally = metrics.Tally(["loss"])
    for start in range(0, len(log), chunk):
        tally.feed(log[start : start + chunk].encode())
    assert tally.result("the log") == result(f"loss={last}", "loss")


@pytest.mark.parametrize("piece", ["a", "a=", "a= ", " ", "a=tensor(", "a=x.", "a=tensor([1,", "\x1b[1"])
def test_a_megabyte_of_near_misses_is_read(piece):
    """In quadratic time this would not end."""
    assert result(f"a={piece * (10**6 // len(piece))}\nloss=1", "loss").metrics == {"loss": 1}


@pytest.mark.parametrize("file", [FILE | {"metrics": ["other"]}, mpijob("tune")])
def test_metrics_are_named_for_either_kind_of_file(file):
    job, *_ = pods(trials.with_metrics(file, ["loss", "f1"]))
    assert (job.name, job.spec.trial.metric_names) == ("tune-a1", ["loss", "f1"])


def test_missing_metrics_are_explained():
    assert result("all done").message == metrics.NONE_NAMED
    diverged = result("loss=0.1 steps=5\nloss=NaN")
    assert (diverged.metrics, diverged.message) == ({"steps": 5}, "loss ended as nan")
    assert result("loss=1,234.5").message == "loss ended as 1,234.5 (print it without a comma)"
    assert result("pin=1234", "loss", "f1").message == "the log has no loss= or f1="


@settings(derandomize=True)
@given(st.floats(allow_nan=False, allow_infinity=False), st.integers(0, 100))
def test_only_named_metrics_are_kept_or_else_the_latest(value, others):
    output = f"loss={value!r}\n" + " ".join(f"noise{i}=1" for i in range(others))
    assert result(output, "loss").metrics == {"loss": value}
    assert len(result(output).metrics) == min(others + 1, MAX_METRICS)


@pytest.mark.parametrize(("reason", "blamed"), [("FailedBinding", True), ("WaitForPodScheduled", False)])
def test_a_claim_is_not_blamed_for_pods_that_cannot_be_placed(reason, blamed):
    claim = {"metadata": {"name": "pi"}, "spec": {"accessModes": ["ReadWriteMany"]}}
    assert bool(checkpoints.why_unbound(claim, [{"type": "Normal", "reason": reason}])) is blamed


@pytest.mark.parametrize(
    ("reason", "seconds", "gives_up"),
    [("RequestFailed", 86400, False), ("LogUnavailable", 120, False), ("LogUnavailable", 300, True)],
)
def test_the_verdict_waits_out_an_outage(reason, seconds, gives_up):
    facts = Facts.model_construct(status=Status(), terms=Terms(is_trial=True), generation=1)
    refused = StepResult(refusal=Cause(reason=reason, message="no answer"))
    now = LONG_AGO + timedelta(seconds=seconds)
    note = Note.of(refused, facts, now, Note.of(refused, facts, LONG_AGO, None))
    agenda = Agenda(facts, {Action.READ_METRICS: note}, now + timedelta(minutes=1))
    status = metrics.with_result(agenda, Status().with_condition("Succeeded", True, "", "", now))
    assert (status.finished, bool(agenda.steps)) == (gives_up, not gives_up)
    assert (status.trial and status.trial.message) == ("no answer" if gives_up else None)


@pytest.mark.parametrize(
    ("implementation", "variable"),
    [(mpi, each) for mpi, known in names.SSH_VARIABLES.items() for each in known],
)
def test_every_pod_is_told_the_jobs_ssh_options(implementation, variable):
    def made(options):
        own = template(command=["mpirun"], env=[{"name": variable, "value": options}])
        return pods(mpijob(launcher={"template": own}, mpiImplementation=implementation))

    job, launcher, workers = made("-p 2222")
    for pod in (launcher, *workers):
        assert {"name": "MPIFLOW_SSH_OPTIONS", "value": "-p 2222"} in main(pod)["env"]
    assert made("-p 22")[0].template_digests["worker"] != job.template_digests["worker"]


def test_a_spared_claim_goes_to_the_next_job_and_not_back_to_its_own():
    claim = {"metadata": {"uid": "claim", "ownerReferences": [{"uid": "old"}]}}
    assert checkpoints.sparing(claim, "another") is None
    spared = {"metadata": {"annotations": checkpoints.sparing(claim, "old")["metadata"]["annotations"]}}
    assert [checkpoints.may_adopt(spared, uid) for uid in ("old", "new")] == [False, True]
    assert not checkpoints.may_adopt({"metadata": {}}, "new")


def test_a_trial_can_do_without_a_claim():
    job, launcher, (worker,) = pods(FILE | {"checkpoint": {"enabled": False}})
    assert job.spec.checkpoint is None
    assert "checkpoint" not in str([launcher, worker, scripts.files(job, job.spec.trial)]).lower()


@pytest.mark.parametrize(
    ("file", "has_class", "changes"),
    [
        (FILE, True, {"accessMode": "ReadWriteOnce", "workersOnly": True}),
        (mpijob(workers=0), True, {"accessMode": "ReadWriteOnce", "workersOnly": False}),
        (FILE, False, None),
        (FILE | {"workers": 2}, True, None),
        (FILE | {"adaptive": True}, True, None),
        (mpijob(workers=1, runLauncherAsWorker=True), True, None),
    ],
)
def test_only_ranks_in_one_pod_fall_back_on_a_volume_for_one_node(file, has_class, changes):
    assert fallback.choose(pods(file)[0], has_class=has_class).checkpoint == changes


@pytest.mark.parametrize("file", [FILE | {"checkpoint": {}}, mpijob(checkpoint={})])
def test_a_claim_that_was_asked_for_has_no_fallback(file):
    assert fallback.choose(pods(file)[0], has_class=True) is None


@pytest.mark.parametrize(
    ("spec", "reason", "message", "expected"),
    [
        ({}, "ProvisioningFailed", "VolumeCapabilities is invalid: specified multi writer", True),
        ({}, "ProvisioningFailed", "mountVolume is not supported for access mode", True),
        ({}, "ProvisioningFailed", "invalid AccessModes [ReadWriteMany]", True),
        ({}, "ProvisioningFailed", "code = DeadlineExceeded desc = context deadline exceeded", False),
        ({}, "ExternalProvisioning", "Waiting for a volume to be created", False),
        ({"storageClassName": None}, "FailedBinding", "no storage class is set", True),
        ({"dataSource": {"name": "snapshot"}}, "ProvisioningFailed", "invalid AccessModes", False),
    ],
)
def test_only_a_lasting_refusal_costs_a_trial_its_claim(spec, reason, message, expected):
    claim = {"metadata": {}, "spec": {"storageClassName": "default"} | spec}
    assert checkpoints.cannot_be_shared(claim, [{"reason": reason, "message": message}]) is expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, True),
        ({"ownerReferences": [{"uid": "another"}]}, False),
        ({"labels": {names.JOB_LABEL: "pi", names.OPERATOR_LABEL: names.OPERATOR}}, False),
        ({"annotations": {names.SPARED_ANNOTATION: "old"}}, False),
    ],
)
def test_only_an_earlier_jobs_ownerless_object_counts_as_restored(changes, expected):
    labels = {names.JOB_LABEL: "pi", names.OPERATOR_LABEL: names.OPERATOR, names.JOB_UID_LABEL: "old"}
    metadata = {"labels": labels} | changes
    assert restores.is_restored(metadata, "pi", "new") is expected
    assert not restores.is_restored(metadata, "pi", "old")

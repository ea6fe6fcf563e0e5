"""What each gang back end makes of a job."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpiflow.job import gangs, names, parts, templates
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.options import Options
from tests.builders import mpijob, template

VOLCANO, COSCHEDULING = "scheduling.volcano.sh/v1beta1", "scheduling.x-k8s.io/v1alpha1"
YUNIKORN = "yunikorn.apache.org"
UID = "0d4f7a52-6f0e-4c3b-9a43-1f6d1f0c8e11"


def role(cpu, **pod_spec):
    made = template(resources={"requests": {"cpu": cpu}} if cpu else {})
    return {"template": made | {"spec": made["spec"] | pod_spec}}


def job(flag, *, policy=None, annotations=None, status=None, **spec):
    spec = {"launcher": role(1), "worker": role(4), "run_policy": {"schedulingPolicy": policy or {}}} | spec
    manifest = mpijob(**spec) | {"status": status}
    manifest["metadata"] |= {"uid": UID, "annotations": annotations}
    return MPIJob.read(manifest, Options(gang_scheduling=flag))


def group(job, overheads=None, **more):
    return parts.wanted(job, [], overheads or {}, **more).get(parts.Part.POD_GROUP)


def launcher(job):
    return templates.launcher(job, 1, {}, held=False, workers_present=0)


def pods(job):
    return [launcher(job), *templates.workers(job, range(job.worker_count), "", {})]


def task_groups(job):
    (text,) = {pod["metadata"]["annotations"][f"{YUNIKORN}/task-groups"] for pod in pods(job)}
    return json.loads(text)


@pytest.mark.parametrize(
    ("flag", "named", "in_template", "scheduler", "api"),
    [
        ("", None, None, None, None),
        ("", None, "custom", "custom", None),
        ("volcano", None, "custom", "volcano", VOLCANO),
        ("yunikorn", None, None, "yunikorn", None),
        ("any-name", None, None, "any-name", COSCHEDULING),
        ("kai-scheduler", None, None, "kai-scheduler", None),
        ("volcano", None, "kai-scheduler", "kai-scheduler", None),
        ("", "volcano", "kai-scheduler", "volcano", VOLCANO),
        ("volcano", "other", None, "other", COSCHEDULING),
        ("volcano", "none", None, None, None),
    ],
)
def test_who_schedules_a_job(flag, named, in_template, scheduler, api):
    both = role(1, schedulerName=in_template)
    chosen = job(flag, policy={"scheduler": named}, launcher=both, worker=both)
    assert {pod["spec"]["schedulerName"] for pod in pods(chosen)} == {scheduler}
    assert (group(chosen) or {}).get("apiVersion") == api
    assert gangs.is_gang_scheduled(chosen) == (scheduler is not None)


@pytest.mark.parametrize("flag", ["volcano", "plugins"])
@pytest.mark.parametrize(
    ("workers", "creation", "policy", "members", "cpu"),
    [
        (3, None, {}, 4, "13"),
        (3, "AtStartup", {}, 4, "13"),
        (3, "WaitForWorkersReady", {}, 3, "13"),
        (0, "WaitForWorkersReady", {}, 1, "1"),
        (None, None, {}, 1, "1"),
        (3, None, {"minAvailable": 2}, 2, "5"),
        (3, "WaitForWorkersReady", {"minAvailable": 2}, 2, "9"),
        (3, "WaitForWorkersReady", {"minAvailable": 4}, 3, "13"),
        (3, None, {"minAvailable": 0}, 1, "1"),
        (3, None, {"minAvailable": 9}, 4, "13"),
        (3, None, {"minResources": {"cpu": "2500m"}}, 4, "2500m"),
    ],
)
def test_the_size_of_a_group(flag, workers, creation, policy, members, cpu):
    spec = group(job(flag, workers=workers, policy=policy, launcherCreationPolicy=creation))["spec"]
    assert (spec["minMember"], spec["minResources"]) == (members, {"cpu": cpu})


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.integers(0, 50),
    st.none() | st.integers(0, 60),
    st.sampled_from([None, "AtStartup", "WaitForWorkersReady"]),
)
def test_a_group_never_waits_for_a_pod_that_waits_for_it(workers, least, creation):
    made = job("volcano", workers=workers, policy={"minAvailable": least}, launcherCreationPolicy=creation)
    made_at_once = workers if creation == "WaitForWorkersReady" and workers else workers + 1
    assert 1 <= group(made)["spec"]["minMember"] <= made_at_once


def test_a_runtime_class_adds_its_overhead_to_each_of_its_pods():
    sandboxed = job("volcano", worker=role(4, runtimeClassName="kata"))
    assert group(sandboxed, {"kata": {"cpu": 250}})["spec"]["minResources"] == {"cpu": "9500m"}


def test_min_resources_that_are_no_quantities_make_the_job_invalid():
    (problem,) = job("volcano", policy={"minResources": {"cpu": "lots"}}).problems
    assert problem.startswith("spec.runPolicy.schedulingPolicy.minResources.cpu: not a quantity")


def test_volcano_takes_its_queue_from_the_policy_then_the_annotation():
    annotated = {"scheduling.volcano.sh/queue-name": "b"}
    assert group(job("volcano", policy={"queue": "a"}, annotations=annotated))["spec"]["queue"] == "a"
    assert group(job("volcano", annotations=annotated))["spec"]["queue"] == "b"
    assert "queue" not in group(job("volcano", policy={"queue": ""}))["spec"]


@pytest.mark.parametrize(
    ("of_policy", "of_launcher", "of_worker", "chosen"),
    [("a", "b", "c", "a"), (None, "b", "c", "b"), (None, None, "c", "c"), (None, None, None, None)],
)
def test_volcano_takes_the_first_priority_class(of_policy, of_launcher, of_worker, chosen):
    made = job(
        "volcano",
        policy={"priorityClass": of_policy},
        launcher=role(1, priorityClassName=of_launcher),
        worker=role(1, priorityClassName=of_worker),
    )
    assert group(made)["spec"]["priorityClassName"] == chosen


@pytest.mark.parametrize("flag", ["plugins", "yunikorn", "kai-scheduler"])
def test_elsewhere_the_priority_class_goes_to_pods_that_have_none(flag):
    made = job(flag, policy={"priorityClass": "gang"}, launcher=role(1, priorityClassName="own"))
    assert [pod["spec"]["priorityClassName"] for pod in pods(made)] == ["own", "gang", "gang"]


@pytest.mark.parametrize(
    ("phase", "expected"),
    [
        ("Pending", "Volcano's queue has not admitted the gang: 3/3 unschedulable"),
        ("Inqueue", "Volcano has no room yet: 3/3 unschedulable"),
        ("Running", None),
        (None, None),
    ],
)
def test_volcano_says_why_only_while_the_gang_waits(phase, expected):
    stale = {"type": "Unschedulable", "status": "True", "message": "3/3 unschedulable"}
    status = {"phase": phase, "conditions": [stale, {"type": "Scheduled", "status": "True"}]}
    assert gangs.backend_for(job("volcano")).why_waiting(status) == expected


@pytest.mark.parametrize(
    ("phase", "placed", "asks"),
    [
        ("Pending", 0, True),
        ("Pending", 2, False),
        ("Pending", 3, True),
        ("Inqueue", 2, True),
        (None, 2, True),
    ],
)
def test_volcano_is_not_asked_again_for_the_room_that_a_gang_holds(phase, placed, asks):
    spec = group(job("volcano"), standing=gangs.Standing(placed, phase))["spec"]
    assert spec["minResources"] == ({"cpu": "9"} if asks else None)


def test_yunikorn_is_told_the_whole_gang_by_every_pod():
    placement = {"nodeSelector": {"pool": "gpu"}, "tolerations": [{"operator": "Exists"}]}
    policy = {"queue": "root.team", "scheduleTimeoutSeconds": 60}
    made = job("yunikorn", policy=policy, worker=role(4, **placement))
    assert task_groups(made) == [
        {"name": "launcher", "minMember": 1, "minResource": {"cpu": "1"}},
        {"name": "worker", "minMember": 2, "minResource": {"cpu": "4"}, **placement},
    ]
    for pod in pods(made):
        labels, annotations = pod["metadata"]["labels"], pod["metadata"]["annotations"]
        assert (labels[f"{YUNIKORN}/app-id"], labels[f"{YUNIKORN}/queue"]) == (f"mpijob-{UID}-0", "root.team")
        assert annotations[f"{YUNIKORN}/task-group-name"] == labels[names.ROLE_LABEL]
        parameters = annotations[f"{YUNIKORN}/schedulingPolicyParameters"]
        assert parameters == "placeholderTimeoutInSeconds=60 gangSchedulingStyle=Hard"


def test_yunikorn_keeps_room_for_a_late_launcher():
    groups = task_groups(job("yunikorn", launcherCreationPolicy="WaitForWorkersReady"))
    assert {each["name"]: each["minMember"] for each in groups} == {"launcher": 1, "worker": 2}


@pytest.mark.parametrize("spec", [{"workers": 0}, {"policy": {"minAvailable": 1}}])
def test_yunikorn_gets_no_empty_group_since_that_would_void_the_gang(spec):
    groups = task_groups(job("yunikorn", launcher=role(None), **spec))
    assert groups == [{"name": "launcher", "minMember": 1, "minResource": {"cpu": "1m"}}]


def test_a_yunikorn_application_lasts_as_long_as_some_of_its_pods():
    def application(workers=2, **status):
        pod = launcher(job("yunikorn", workers=workers, status=status))
        return pod["metadata"]["labels"][f"{YUNIKORN}/app-id"]

    assert application(attempt=1) == application(attempt=2) != application(attempt=2, workerGeneration=1)
    assert application(workers=0, attempt=1) != application(workers=0, attempt=2)


def test_kai_gets_its_queue_as_a_label():
    made = job("kai-scheduler", policy={"queue": "team"})
    assert {pod["metadata"]["labels"]["kai.scheduler/queue"] for pod in pods(made)} == {"team"}

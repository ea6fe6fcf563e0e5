"""Objects that the API server stores, though they are too much for our parsers or our arithmetic."""

import json

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpiflow.job import rules
from mpiflow.job.model import MAX_DEPTH
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.options import Options
from mpiflow.kube import decoding
from tests.builders import mpijob

TEXTS = st.text('[]{}"\\a\né')
VALUES = st.recursive(
    st.none() | st.integers(-9, 9) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)
NEVER = "0000-01-01T00:00:00Z"  # Go has a year 0, and Python has none.


def depth_of(value):
    depth, level = 0, [value]
    while level := [each for each in level if isinstance(each, dict | list)]:
        depth += 1
        level = [child for each in level for child in (each.values() if isinstance(each, dict) else each)]
    return depth


@settings(max_examples=60, derandomize=True, deadline=None)
@given(VALUES, VALUES, st.sampled_from([0, 150, 198, 199, 200, 254, 1023, 1100, 9990]), st.booleans())
def test_a_deep_value_is_cut_and_its_neighbours_are_whole(neighbour, core, depth, as_lists):
    opening, closing = ("[", "]") if as_lists else ('{"]":', "}")
    deep = opening * depth + json.dumps(core) + closing * depth
    before, found, after = decoding.decode(
        f"[{json.dumps(neighbour)},{deep},{json.dumps(neighbour)}]".encode()
    )
    assert before == after == neighbour
    assert depth_of(found) == min(depth + depth_of(core), decoding.DEEPEST - 1)
    if depth + depth_of(core) < decoding.DEEPEST:
        assert found == orjson.loads(deep)


def test_bytes_that_are_not_utf_8_are_replaced():
    assert decoding.decode(b'[{"f:\xff":{}},"\xc3\xa9"]') == [{"f:\ufffd": {}}, "é"]


@pytest.mark.parametrize("content", [b"", b"<html>[</html>", b"[" * 5000, b'["a', b"]" * 300 + b"[" * 300])
def test_what_is_no_json_is_still_refused(content):
    with pytest.raises(orjson.JSONDecodeError):
        decoding.decode(content)


def with_worker_field(field, value):
    job = mpijob(run_policy={"suspend": True})
    job["spec"]["mpiReplicaSpecs"]["Worker"]["template"]["spec"][field] = value
    return job


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


@pytest.mark.parametrize("depth", [MAX_DEPTH - 5, 300, 5000])
def test_a_deep_spec_is_named_and_the_rest_of_it_still_holds(depth):
    job = MPIJob.read(with_worker_field("x", nested(depth)), Options())
    assert job.problems == [
        "spec.mpiReplicaSpecs.Worker.template.spec.x[0][0][0]...: nested more than 100 deep"
    ]
    assert job.spec.run_policy.suspend and job.worker_count == 2 and job.template_digests


def test_a_job_may_be_as_deep_as_a_file():
    job = with_worker_field("x", nested(MAX_DEPTH - 6))
    assert depth_of(job) == MAX_DEPTH
    assert rules.check("pi", job["spec"])[1] == []


@pytest.mark.parametrize(("seconds", "refused"), [(2**31 - 1, False), (2**31, True), (2**63 - 1, True)])
def test_a_grace_period_must_fit_a_date(seconds, refused):
    problems = rules.check("pi", with_worker_field("terminationGracePeriodSeconds", seconds)["spec"])[1]
    assert [problem.partition(":")[0] for problem in problems] == refused * [
        "spec.mpiReplicaSpecs.Worker.template.spec.terminationGracePeriodSeconds"
    ]


def test_a_status_loses_only_what_cannot_be_read():
    status = {
        "failures": 3,
        "completionTime": NEVER,
        "conditions": [{"type": "A"}, {"type": "B", "status": "Maybe"}, {"type": "Failed", "status": "True"}],
        "attempts": [{"number": 4, "startTime": NEVER, "endTime": NEVER}],
    }
    job = MPIJob.read(mpijob() | {"status": status}, Options())
    assert job.status.finished and job.status.failures == 3 and job.status.last_ended_attempt.number == 4
    assert [condition.type for condition in job.status.conditions] == ["Failed"]
    named = {problem.partition(":")[0] for problem in job.problems}
    assert {"status.completionTime", "status.conditions[1].status", "status.attempts[0].endTime"} <= named

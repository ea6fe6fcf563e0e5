"""Which signals in a workflow's histories are still to be applied."""

import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory

from activities.signal_log import Backlog, Run
from mpiflow.job.orders import Position, Signal

HISTORIES = Path(__file__).parents[1] / "histories"
CREATED = datetime(2026, 1, 1, tzinfo=UTC)


def at(run_id, event_id, second):
    return Position(run_id, event_id, CREATED + timedelta(seconds=second))


def run(run_id, *seconds, uid="ours", applied=None):
    """With a signal at each of these times."""
    signals = [Signal(at(run_id, 2 + n, second), f"{run_id}{n}", ()) for n, second in enumerate(seconds)]
    return Run(at(run_id, 1, min(seconds, default=0)), uid, signals=signals, applied=applied)


@pytest.mark.parametrize(
    ("runs", "stored", "expected"),
    [
        pytest.param([run("b", 3), run("a", 1, 2)], None, "a0 a1 b0", id="earlier runs come first"),
        pytest.param([run("b", 3), run("a", 1, 2)], at("a", 2, 1), "a1 b0", id="from the object's position"),
        pytest.param(
            [run("b", 3, 4), run("a", 1)], at("b", 2, 3), "b1", id="a later run's covers earlier runs"
        ),
        pytest.param(
            [run("a", 1, 2, applied=at("a", 2, 1))], None, "a1", id="the object has lost its position"
        ),
        pytest.param([run("c"), run("a", 1)], at("b", 1, 2), "", id="a reset to a run that was handed over"),
        pytest.param([run("b", 1)], at("a", 9, 999), "b0", id="the last server's clock was ahead"),
        pytest.param([run("b"), run("a", -5, 5, uid="old")], None, "a1", id="an earlier job of this name"),
        pytest.param([run("a", -5)], None, "a0", id="Temporal's clock is behind the cluster's"),
    ],
)
def test_the_backlog(runs, stored, expected):
    assert [signal.name for signal in Backlog.of(runs, "ours", CREATED, stored).signals] == expected.split()


def test_a_position_survives_as_text_and_other_text_is_none():
    position, chance = at("run", 7, 0.000001), random.Random(0)
    assert Position.parse(str(position)) == position
    for _ in range(500):
        mangled = Position.parse("".join(char for char in str(position) if chance.random() > 0.05))
        assert mangled is None or mangled.time > datetime.min.replace(tzinfo=UTC)  # It can be compared.
    assert Position.parse(None) is Position.parse("a/1/2026-01-01T00:00:00") is None


def events_of(name):
    return WorkflowHistory.from_json(name, (HISTORIES / f"0.1.0-{name}.json").read_text()).events


def test_a_stop_that_0_1_0_took_is_pending_only_until_its_result_is_recorded():
    events = events_of("stopped-sweep")
    pending = [
        [signal.name for signal in Run.read("a", events[:end]).signals] for end in range(1, len(events))
    ]
    assert list(dict.fromkeys(map(tuple, pending))) == [(), ("suspend",), ("suspend", "stop")]
    assert pending[-1] == []


def test_the_job_and_the_wake_ups_of_0_1_0_are_recognised():
    found = Run.read("a", events_of("suspension"))
    assert (found.uid, found.signals, found.previous_run) == (found.wake_up["job"]["uid"], [], None)

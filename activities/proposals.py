"""Asks Optuna for parameters. It is slow to import and to run, so call this off the event loop."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mpiflow.job.tuning.spec import Dimension, SweepSpec
from mpiflow.job.tuning.status import TrialRecord

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution
    from optuna.samplers import BaseSampler
    from optuna.trial import FrozenTrial


def propose(spec: SweepSpec, seed: int, past: Sequence[TrialRecord], count: int) -> list[dict[str, Any]]:
    """The study is rebuilt from the sweep's status each time, so it needs no database."""
    # A status that could not be read whole may have lost some of a trial's parameters.
    past = [
        trial if trial.parameters.keys() == spec.search_space.keys() else trial.but(parameters={})
        for trial in past
    ]
    if spec.algorithm == "grid":
        return _untried_points(spec, seed, past, count)
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    space = dict(sorted(spec.search_space.items()))
    distributions = {name: _distribution(dimension) for name, dimension in space.items()}
    study = optuna.create_study(direction=spec.objective.direction, sampler=_sampler(spec, seed, len(past)))
    if spec.algorithm == "tpe":
        study.add_trials(_frozen(trial, space, distributions) for trial in past if trial.parameters)
    drawn = [study.ask(distributions).params for _ in range(count)]
    return [{name: _value(space[name], draw) for name, draw in draws.items()} for draws in drawn]


def _untried_points(
    spec: SweepSpec, seed: int, past: Sequence[TrialRecord], count: int
) -> list[dict[str, Any]]:
    """Optuna's grid goes by a trial's number, and would repeat points once a restore changes the seed."""
    from numpy.random import RandomState

    space = dict(sorted(spec.search_space.items()))
    points = list(itertools.product(*(range(dimension.size or 0) for dimension in space.values())))
    RandomState(seed).shuffle(points)
    known = (trial.parameters for trial in past if trial.parameters)
    tried = {tuple(space[name].index(values[name]) for name in space) for values in known}
    untried = itertools.islice((point for point in points if point not in tried), count)
    return [{name: space[name].point(i) for name, i in zip(space, point, strict=True)} for point in untried]


def _sampler(spec: SweepSpec, seed: int, number: int) -> "BaseSampler":
    from optuna import samplers

    seed = (seed * 1_000_003 + number) % 2**32  # One seed would repeat the same draw.
    if spec.algorithm == "random":
        return samplers.RandomSampler(seed=seed)
    return samplers.TPESampler(seed=seed, constant_liar=True)


def _is_indexed(dimension: Dimension) -> bool:
    """Optuna draws the index of a step or a choice, since 3 * 0.1 is not 0.3 and 1 equals true."""
    return dimension.type == "choice" or dimension.step is not None


def _distribution(dimension: Dimension) -> "BaseDistribution":
    from optuna import distributions

    if dimension.type == "choice":
        return distributions.CategoricalDistribution(range(len(dimension.values)))
    if _is_indexed(dimension):
        return distributions.IntDistribution(0, (dimension.size or 1) - 1)
    low, high = dimension.min or 0, dimension.max or 0
    if dimension.type == "int":
        return distributions.IntDistribution(int(low), int(high), log=dimension.log)
    return distributions.FloatDistribution(low, high, log=dimension.log)


def _value(dimension: Dimension, draw: Any) -> Any:
    return dimension.point(draw) if _is_indexed(dimension) else draw


def _frozen(
    trial: TrialRecord, space: Mapping[str, Dimension], distributions: dict[str, "BaseDistribution"]
) -> "FrozenTrial":
    from optuna.trial import TrialState, create_trial

    draws = {
        name: space[name].index(value) if _is_indexed(space[name]) else value
        for name, value in trial.parameters.items()
    }
    ended = TrialState.FAIL if trial.value is None else TrialState.COMPLETE
    state = ended if trial.ended else TrialState.RUNNING
    return create_trial(state=state, value=trial.value, params=draws, distributions=distributions)

"""Quantities, and the sums that a scheduler makes of them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpiflow.job import quantities

seeded = settings(derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("written", "normal"),
    [
        (2, "2"),
        (0.5, "500m"),
        ("0", "0"),
        (".25", "250m"),
        ("+1.", "1"),
        ("1500m", "1500m"),
        ("2000m", "2"),
        ("100n", "1m"),
        ("1k", "1000"),
        ("1e3", "1000"),
        ("1E", "1000000000000000000"),
        ("1G", "1000000000"),
        ("1.5Gi", "1536Mi"),
        ("1024Gi", "1Ti"),
        ("0.1Gi", "107374182400m"),
    ],
)
def test_spellings(written, normal):
    assert quantities.format_all(quantities.parse_all({"x": written})) == {"x": normal}


@pytest.mark.parametrize("written", ["", "lots", "1 Gi", "1GB", "1gi", "1/2", "1e999", "nan", "٣", True, [1]])
def test_what_is_not_a_quantity(written):
    with pytest.raises(ValueError, match="not a quantity"):
        quantities.parse(written)


@seeded
@given(st.integers(0, 10**30), st.sampled_from([1, 1000, 1000 * 2**20, 1000 * 2**40]))
def test_writing_an_amount_loses_nothing(count, unit):
    resources = {"x": count * unit}
    assert quantities.parse_all(quantities.format_all(resources)) == resources


def asks(**requests):
    return {"resources": {"requests": requests}}


def sidecar(**requests):
    return asks(**requests) | {"restartPolicy": "Always"}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        pytest.param({"containers": [{}, {"resources": None}]}, {}, id="nothing is asked"),
        pytest.param(
            {"containers": [{"resources": {"requests": {"cpu": 0}, "limits": {"cpu": 2, "memory": "1Gi"}}}]},
            {"cpu": "0", "memory": "1Gi"},
            id="a limit stands in only for a missing request",
        ),
        pytest.param(
            {"initContainers": [asks(cpu=4, memory="1Gi")], "containers": [asks(cpu=1, memory="2Gi")]},
            {"cpu": "4", "memory": "2Gi"},
            id="each resource has its own peak",
        ),
        pytest.param(
            {"initContainers": [sidecar(cpu=1), asks(cpu=8), sidecar(cpu=2)], "containers": [asks(cpu=1)]},
            {"cpu": "9"},
            id="an init container runs beside earlier sidecars only",
        ),
        pytest.param(
            asks(cpu=8) | {"containers": [asks(cpu=1, memory="1Gi")]},
            {"cpu": "8", "memory": "1Gi"},
            id="the pod's own request wins",
        ),
        pytest.param(
            {
                "resources": {"limits": {"cpu": 8, "memory": "4Gi", "hugepages-2Mi": "8Mi"}},
                "containers": [asks(cpu=1, **{"hugepages-2Mi": "2Mi"})],
            },
            {"cpu": "1", "memory": "4Gi", "hugepages-2Mi": "8Mi"},
            id="the pod's own limit counts for huge pages, and where no container asks",
        ),
    ],
)
def test_pod_requests(spec, expected):
    assert quantities.format_all(quantities.pod_requests(spec, {})) == expected


amounts = st.dictionaries(st.sampled_from(["cpu", "memory", "example.com/gpu"]), st.integers(0, 10**7))


@seeded
@given(st.lists(st.tuples(amounts, st.booleans()), max_size=5), st.lists(amounts, min_size=1), amounts)
def test_a_pod_requests_the_most_that_runs_at_any_moment_of_its_life(inits, mains, overhead):
    def container(requests, stays=False):
        return (sidecar if stays else asks)(**{name: f"{amount}m" for name, amount in requests.items()})

    spec = {"initContainers": [container(*each) for each in inits], "containers": list(map(container, mains))}
    requested = quantities.pod_requests(spec, overhead)

    for name in ("cpu", "memory", "example.com/gpu"):
        in_use = peak = overhead.get(name, 0)
        for requests, stays in [*inits, *((main, True) for main in mains)]:
            in_use += requests.get(name, 0)
            peak = max(peak, in_use)
            if not stays:
                in_use -= requests.get(name, 0)
        assert requested.get(name, 0) == peak

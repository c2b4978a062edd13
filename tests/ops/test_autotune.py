from types import SimpleNamespace

import pytest
import torch

from mmseg_mamba.ops import autotune


@pytest.fixture
def entrant(monkeypatch):
    """Makes implementations that take a given time on a pretend clock, and log their calls."""
    clock = SimpleNamespace(now=0.0, calls=[])
    monkeypatch.setattr(autotune, "time", SimpleNamespace(perf_counter=lambda: clock.now))

    def make(seconds, function=torch.square):
        def run(x):
            clock.now += seconds
            clock.calls.append(seconds)
            return function(x)

        return run

    make.calls = clock.calls
    return make


@pytest.mark.parametrize(("seconds", "winner"), [(5, 5), (9, 10)])
def test_a_clearly_faster_one_wins_and_is_timed_once(entrant, seconds, winner):
    race, x = autotune.Autotuner({"a": entrant(10), "b": entrant(seconds)}), torch.rand(8)
    race(x)
    entrant.calls.clear()
    assert torch.equal(race(x), x * x) and entrant.calls == [winner]


def test_wrong_broken_and_missing_ones_lose(entrant):
    wrong_gradient = entrant(1, lambda x: x * x.detach())
    missing = entrant(1, lambda x: __import__("not_installed"))
    race = autotune.Autotuner(
        {"a": entrant(9), "b": wrong_gradient, "c": missing, "d": lambda x: 1 / 0}
    )
    x = torch.rand(8, requires_grad=True)
    with pytest.warns(UserWarning) as caught:
        race(x).sum().backward()
    assert torch.equal(x.grad, 2 * x) and [str(w.message)[:11] for w in caught] == [
        "Not using b",
        "Not using d",
    ]


def test_deterministic_mode_takes_the_trusted_one(entrant, nan_filled_buffers):
    autotune.Autotuner({"a": entrant(10), "b": entrant(1)})(torch.rand(8))
    assert entrant.calls == [10]

import threading
from functools import partial

import pytest

from mmseg_mamba.utils import threads


def test_results_come_in_order_although_a_later_call_ends_first(monkeypatch):
    monkeypatch.setattr(threads, "THREADS", 2)
    second_has_ended = threading.Event()
    calls = [partial(second_has_ended.wait, 60), second_has_ended.set]
    assert list(threads.in_threads(calls)) == [True, None]


def test_only_a_few_calls_are_taken_ahead():
    taken = []

    def calls():
        for number in range(100):
            taken.append(number)
            yield partial(int, number)

    for number in threads.in_threads(calls()):
        assert len(taken) <= number + 1 + threads.THREADS
    assert number == 99


def test_an_error_is_raised_in_its_turn():
    results = threads.in_threads(partial(int, text) for text in ("1", "x", "3"))
    assert next(results) == 1
    with pytest.raises(ValueError, match="x"):
        next(results)

import numpy as np
import pytest

from mmseg_mamba.comparison.significance import holm, signed_rank_test


def test_it_gives_the_example_in_scipys_manual():
    """Darwin's corn plants: W = 24, and an exact p of 0.041259765625."""
    gains = np.array([6, 8, 14, 16, 23, 24, 28, 29, 41, -48, 49, 56, 60, -67, 75.0])
    found = signed_rank_test(gains + 100, np.full(15, 100.0))
    assert (found.statistic, found.p) == (24, pytest.approx(0.041259765625))
    assert (found.higher, found.lower, found.tied, found.first_leads) == (13, 2, 0, True)
    swapped = signed_rank_test(np.zeros(15), gains)
    assert (swapped.p, swapped.first_leads) == (found.p, False)


def test_ties_and_missing_scores_are_not_ranked():
    found = signed_rank_test(np.array([1, 2, 3, 4, 5, 0.1 + 0.2, np.nan]), np.r_[[0] * 5, 0.3, 1])
    assert (found.higher, found.tied, found.p) == (5, 1, pytest.approx(2 / 2**5))
    assert found.mean_difference == 15 / 6


def test_equal_scores_are_no_evidence():
    found = signed_rank_test(np.ones(60), np.ones(60))
    assert (found.p, found.tied) == (1, 60)


def test_the_ranks_say_who_leads_even_against_the_mean():
    found = signed_rank_test(np.r_[-np.arange(1, 21) / 10, 90], np.zeros(21))
    assert found.p < 0.05 and found.mean_difference > 0 and not found.first_leads


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([0.7, 0.9]) == [1, 1]
    assert holm([]) == []

import numpy as np
import pytest

from mmseg_mamba.evaluation.scorer import ImageCounts, Scorer
from mmseg_mamba.utils.errors import InputError


def tallies(**wrong):
    """With `n` of each class's 100 pixels wrong, the mIoU is (100 - n) / (100 + n)."""
    return [
        ImageCounts(np.array([[100 - n, n], [n, 100 - n]]), "", name, None, False)
        for name, n in wrong.items()
    ]


def test_eq_51_and_the_worst_drop():
    report = Scorer("ab", adverse_share=0.25).summarise(tallies(fog=60, Day=25, night=0))
    assert {name: part["mIoU"] for name, part in report["groups"].items()} == pytest.approx(
        dict(fog=25, Day=60, night=100)
    )
    found = report["robustness"]
    assert (found["reference"], found["worst"], found["worst_drop"]) == ("Day", "fog", 35)
    assert found["cross_domain_mIoU"] == pytest.approx(0.75 * 60 + 0.25 * (25 + 100) / 2)


def test_eq_51_leaves_out_the_background():
    matrices = {"day": [[990, 0], [2, 8]], "night": [[990, 0], [4, 6]]}
    counts = [ImageCounts(np.array(m), "", name, None, False) for name, m in matrices.items()]
    assert Scorer("ab").summarise(counts)["robustness"]["cross_domain_mIoU"] == pytest.approx(70)


def test_the_reference_is_the_best_group_unless_named():
    sensors = tallies(gf2=25, uav=0)
    assert Scorer("ab").summarise(sensors)["robustness"]["reference"] == "uav"
    assert Scorer("ab", reference="gf2").summarise(sensors)["robustness"]["worst_drop"] == -40
    with pytest.raises(InputError, match="none of the groups"):
        Scorer("ab", reference="day").summarise(sensors)


def test_one_group_is_no_grouping():
    report = Scorer("ab").summarise(tallies(day=25))
    assert (report["groups"], report["robustness"], report["notes"]) == ({}, None, [])


def test_eq_49_leaves_out_the_background():
    matrix = np.array([[90, 0, 0], [5, 5, 0], [0, 0, 10]])
    assert (
        Scorer("abc").summarise([ImageCounts(matrix, "", "", None, False)])["ForegroundMIoU"] == 75
    )


def test_without_panoptic_labels_it_says_that_they_are_needed():
    report = Scorer("ab", obstacles=True).summarise(tallies(day=25))
    assert report["obstacles"] is None and "need panoptic labels" in report["notes"][0]

"""LaRS's scores on a drawn frame: shore above row 20, water below, and a 10x10 buoy."""

import numpy as np
import pytest

from mmseg_mamba.evaluation.obstacles import (
    ObstacleCounts,
    count_obstacles,
    obstacle_scores,
    read_panoptic,
)

from ..helpers import save

BUOY = np.s_[50:60, 20:30]


def frame():
    labels, panoptic = np.ones((100, 100), np.uint8), np.zeros((100, 100, 3), np.uint8)
    panoptic[:] = 3, 0, 0
    labels[:20], panoptic[:20] = 0, (1, 0, 0)
    labels[BUOY], panoptic[BUOY] = 0, (14, 1, 0)
    return labels, panoptic


@pytest.fixture
def count(tmp_path):
    def of(*strokes, drawn=None):
        labels, panoptic = drawn or frame()
        predicted = labels.copy()
        for where, label in strokes:
            predicted[where] = label
        return count_obstacles(
            predicted, labels, *read_panoptic(save(tmp_path / "p.png", panoptic))
        )

    return of


def test_a_perfect_prediction(count):
    assert count() == ObstacleCounts(1, 0, 0, edge_right=1000, edge_pixels=1000)


def test_coverage_must_be_strictly_above_70_percent(count):
    assert count((np.s_[50:53, 20:30], 1))[:2] == (0, 1)
    assert count((np.s_[50:53, 20:30], 1), (np.s_[50, 20], 0))[:2] == (1, 0)


@pytest.mark.parametrize(("shift", "found"), [(5, 1), (6, 0)])
def test_pixels_within_three_of_an_object_count_for_it(count, shift, found):
    assert count((BUOY, 1), (np.s_[50:60, 20 + shift : 30 + shift], 0)).found == found


def test_objects_of_one_category_are_counted_apart(count):
    labels, panoptic = frame()
    labels[50:60, 70:80], panoptic[50:60, 70:80] = 0, (14, 0, 1)
    assert count((BUOY, 1), drawn=(labels, panoptic))[:2] == (1, 1)


@pytest.mark.parametrize(
    ("pixels", "label", "alarms"),
    [
        ([(30, 80)], 0, 1),
        ([(29, 80)], 0, 0),  # within ten pixels of the shore
        ([(55, 39)], 0, 0),  # within ten of the buoy
        ([(99, 99)], 0, 1),  # the frame's border is no shore
        ([(80, 80), (81, 81)], 0, 1),
        ([(80, 80), (82, 82)], 0, 2),
        ([(80, 80)], 2, 0),  # sky on water
    ],
)
def test_false_alarms(count, pixels, label, alarms):
    assert count(*((pixel, label) for pixel in pixels)).false_alarms == alarms


def test_the_water_edge_is_five_pixels_each_way_without_objects(count):
    assert count((np.s_[20:23], 0))[3:] == (700, 1000)
    assert count((np.s_[25:28], 0))[3:] == (1000, 1000)
    labels, panoptic = frame()
    labels[20:22, 50:52], panoptic[20:22, 50:52] = 0, (11, 2, 0)
    assert count(drawn=(labels, panoptic)).edge_pixels == 1000 - 8 * 8


def test_counts_are_summed_before_dividing():
    found = obstacle_scores([ObstacleCounts(3, 0, 1, 9, 10), ObstacleCounts(0, 3, 0, 0, 90)], 90)
    expected = dict(WaterEdgeAccuracy=9, Precision=75, Recall=50, F1=60, Q=54, TP=3, FP=1, FN=3)
    assert found == pytest.approx(expected)
    assert not any(obstacle_scores([ObstacleCounts(0, 0, 0, 0, 0)], 90).values())

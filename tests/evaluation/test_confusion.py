import numpy as np
import pytest

from mmseg_mamba.evaluation import confusion_matrix, scores
from mmseg_mamba.utils.errors import InputError


def test_a_case_worked_by_hand():
    labels = np.array([0] * 6 + [1] * 4 + [255])
    predicted = np.array([0] * 5 + [1] + [0] * 2 + [1] * 2 + [1])
    matrix = confusion_matrix(labels, predicted, 2)
    assert matrix.tolist() == [[5, 1], [2, 2]]
    found = scores(matrix, ["land", "water"])
    kappa = 100 * (0.7 - 0.54) / (1 - 0.54)
    assert found["classes"]["water"] == pytest.approx(
        dict(IoU=40, Precision=200 / 3, Recall=50, F1=400 / 7, Dice=400 / 7, PA=50, Kappa=kappa)
    )
    assert (found["mIoU"], found["mPA"]) == pytest.approx(((62.5 + 40) / 2, (500 / 6 + 50) / 2))
    assert (found["PixelAccuracy"], found["Kappa"]) == pytest.approx((70, kappa))


def test_counts_stay_exact_past_float32():
    labels = np.zeros((5000, 5000), np.uint8)
    predicted = labels.copy()
    predicted[0, 0] = 1
    matrix = confusion_matrix(labels, predicted, 2)
    assert matrix.dtype == np.int64 and matrix.tolist() == [[24_999_999, 1], [0, 0]]
    assert scores(np.array([[4, 1], [1, 4]]) * 10**12, "ab")["Kappa"] == pytest.approx(60)


def test_many_classes_do_not_wrap_in_uint8():
    ids = np.arange(200, dtype=np.uint8)
    assert np.array_equal(confusion_matrix(ids, ids, 200), np.eye(200))


def test_a_class_never_predicted_scores_zero_and_an_absent_one_nothing():
    found = scores(np.array([[9, 0, 0], [1, 0, 0], [0, 0, 0]]), "abc")
    assert set(found["classes"]["b"].values()) == {0} and set(found["classes"]["c"].values()) == {
        None
    }
    assert found["mF1"] == pytest.approx(100 * 18 / 19 / 2)


@pytest.mark.parametrize("label", [2, -1, 300])
def test_a_label_out_of_range_is_an_error(label):
    with pytest.raises(InputError, match=rf"a\.png holds {label}"):
        confusion_matrix(np.array([0, label]), np.array([0, 0]), 2, "a.png")

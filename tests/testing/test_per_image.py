import numpy as np
import pytest

from mmseg_mamba.evaluation import confusion_matrix
from mmseg_mamba.io.images import LoadedImage
from mmseg_mamba.testing.per_image import (
    PerImage,
    choose_examples,
    decode,
    image_result,
    image_scores,
    read_per_image,
    write_per_image,
)


def result(labels, predicted):
    labels, predicted = (np.array([row], np.uint8) for row in (labels, predicted))
    return image_result("a", labels, predicted, confusion_matrix(labels, predicted, 2))


def test_an_images_score_is_over_the_classes_labelled_in_it():
    images = [
        result([0, 0, 1, 1], [0, 1, 1, 1]),
        result([0, 0, 0, 0], [0, 0, 0, 1]),
        result([255] * 4, [0] * 4),
    ]
    assert image_scores(images) == pytest.approx([(50 + 200 / 3) / 2, 75, np.nan], nan_ok=True)
    assert image_scores(images, 1) == pytest.approx([200 / 3, np.nan, np.nan], nan_ok=True)


def test_the_examples_are_the_worst_and_the_best_that_show_something(tmp_path):
    labels = [0] * 10 + [1] * 10
    images = [result(labels, [1] * wrong + labels[wrong:]) for wrong in range(1, 11)]
    images += [result([0] * 20, [0] * 20), result([255] * 20, labels)]
    picture = LoadedImage(
        np.linspace(0, 9000, 4 * 1280 * 5, dtype="f4").reshape(4, 1280, 5), "float"
    )
    examples = choose_examples(images, lambda _: (picture, np.full((4, 1280), 255, np.uint8)))
    assert [(example.kind, example.image) for example in examples] == [
        *(("worst", image) for image in (9, 8, 7, 6)),
        *(("best", image) for image in (0, 1, 2, 3)),
    ]
    assert decode(examples[0].photo).shape == (1, 320, 3)
    assert decode(examples[0].labels).tolist() == [[255] * 320]
    record = PerImage(images, examples, [[0, 0, 0], [1, 2, 3]], [[1, 2], [3, 4]])
    write_per_image(tmp_path / "a.zip", record)
    assert read_per_image(tmp_path / "a.zip") == record

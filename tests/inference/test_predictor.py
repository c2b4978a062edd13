import numpy as np
import pytest
from mmengine.device import get_device
from mmseg.apis import inference_model, init_model
from PIL import Image

from mmseg_mamba import InputError, Predictor

from ..helpers import run, save, scene


@pytest.fixture(params=["trained", "trained_on_crops"])
def either(request):
    return request.getfixturevalue(request.param)


def test_every_way_in_gives_the_same_mask(either, tmp_path):
    path, (image, water) = either.data / "images/val/val0.png", scene((0, 1, 0))
    mask = Predictor(either.model)(path)
    assert mask.dtype == np.uint8 and (mask == water).mean() > 0.95
    assert np.array_equal(Predictor(str(either.model), get_device())(image), mask)
    assert (Predictor(either.model, "cpu")(image) == mask).mean() >= 0.999

    assert run("predict", either.model, path, "--out", tmp_path / "predict") == 0
    assert (
        run("test", either.resolved, either.model, "--work-dir", tmp_path, "--out", tmp_path) == 0
    )
    for written in tmp_path / "predict/val0.png", tmp_path / "val0.png":
        assert np.array_equal(Image.open(written), mask)

    stock = init_model(str(either.resolved), str(either.model), device="cpu")
    for given in str(path), np.ascontiguousarray(image[..., ::-1]):
        assert np.array_equal(inference_model(stock, given).pred_sem_seg.data[0], mask)


@pytest.mark.parametrize("size", [(2, 2), (31, 97), (300, 200)])
def test_the_mask_has_the_pictures_size(either, size):
    assert Predictor(either.model)(scene(0, size)[0]).shape == size


def test_views_read_only_arrays_and_rgba_are_fine_and_stay_untouched(trained):
    predictor, image = Predictor(trained.model), scene(0)[0]
    reversed_view = image[..., ::-1].copy()[..., ::-1]
    for given in (
        reversed_view,
        Image.fromarray(image),
        np.array(Image.fromarray(image).convert("RGBA")),
    ):
        assert np.array_equal(predictor(given), predictor(image))
    assert np.array_equal(image, scene(0)[0])


def test_a_palette_image_is_read_by_colour(trained):
    photo, predictor = Image.fromarray(scene(0)[0]).quantize(), Predictor(trained.model)
    assert np.array_equal(predictor(photo), predictor(photo.convert("RGB")))


def test_masked_pixels_are_255_and_spread_nowhere(either):
    image, water = scene(0)
    missing = np.zeros(image.shape, bool)
    missing[:, :4] = True
    mask = Predictor(either.model)(np.ma.array(image, mask=missing))
    assert (mask[:, :4] == 255).all() and (mask == water)[:, 8:].mean() > 0.9


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (scene(0)[0] / 255, "floating-point pixels.*8-bit"),
        (scene(0)[0].astype(np.uint16), "16-bit.*8-bit"),
        (scene(0, bands=4)[0], "4 band"),
        ("nowhere.png", r"nowhere\.png.*No such file"),
    ],
)
def test_pixels_unlike_the_training_data_are_refused(trained, image, cause):
    with pytest.raises(InputError, match=cause):
        Predictor(trained.model)(image)


def test_a_wrong_device(trained):
    with pytest.raises(InputError, match="cuda:99"):
        Predictor(trained.model, "cuda:99")


def test_a_resumable_checkpoint_predicts_too(trained, tmp_path):
    image, water = scene(0)
    mask = Predictor(trained.work_dir / "iter_40.pth")(save(tmp_path / "a.png", image))
    assert (mask == water).mean() > 0.95


def test_a_list_or_a_stack_gives_what_each_image_gives(trained, trained_on_crops, tmp_path):
    images = [scene(seed, size)[0] for seed, size in enumerate([(40, 48)] * 3 + [(70, 50)] * 2)]
    for model in trained.model, trained_on_crops.model:
        predictor = Predictor(model, precision="float32")
        singly = [predictor(image) for image in images]
        np.testing.assert_equal(
            predictor([save(tmp_path / "a.png", images[0]), *images[1:]]), singly
        )
        np.testing.assert_equal(predictor(np.stack(images[:3])), np.stack(singly[:3]))
    assert predictor([]) == []


def test_probabilities_agree_with_the_mask_and_the_confidence(trained, trained_on_crops, tmp_path):
    photo = save(tmp_path / "a.png", scene(0, (70, 50))[0])
    for number, model in enumerate((trained.model, trained_on_crops.model)):
        predictor, out = Predictor(model, precision="float32"), tmp_path / f"out{number}"
        chances = predictor.probabilities(photo)
        np.testing.assert_allclose(chances.sum(0), np.ones((70, 50)), atol=1e-5)
        np.testing.assert_equal(chances.argmax(0), predictor(photo))
        options = ["--out", out, "--confidence", "--precision", "float32"]
        assert run("predict", model, photo, *options) == 0
        written = np.asarray(Image.open(out / "a_confidence.png"))
        np.testing.assert_allclose(written, 100 * chances.max(0), atol=1)

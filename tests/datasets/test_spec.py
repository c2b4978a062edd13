import numpy as np
import pytest

from mmseg_mamba.datasets.spec import read_spec
from mmseg_mamba.io.masks import read_mask
from mmseg_mamba.utils.errors import InputError

from ..helpers import save_raster

FULL = """\
classes:
  no: other  # a word that YAML would take for false
  wäter: ['#E2A929', 7]
ignore: ['#9B9B9B']
images: my images
masks: 2024
mask_suffix: _01
resize: [128, 256]
bands: [3, 2, 1]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_every_setting_as_editors_save_it(tmp_path, encoding, newline):
    (tmp_path / "dataset.yaml").write_text(FULL, encoding, newline=newline)
    spec = read_spec(tmp_path)
    assert (spec.legend.names, spec.legend.claims) == (
        ["no", "wäter"],
        {"#E2A929": 1, 7: 1, 155: 255},
    )
    assert (spec.images, spec.masks, spec.mask_suffix) == ("my images", "2024", "_01")
    assert (spec.resize, spec.bands) == ((128, 256), (3, 2, 1))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("classes:\n  a: 0\n  b: #E2A929", "needs quotes"),
        ("classes: {a: 0, b: 1}\nignore: #E2A929", "needs quotes"),
        ("classes: {a: 0, b: blue}", "'blue', which is not a number"),
        ("classes: {a: 255, b: '#FFFFFF'}", "both claim"),
        ("classes: {a: other, b: other}", "both claim"),
        ("classes: {a: 0, b: 1}\nignore: 1", "both claim"),
        ("classes:\n  a: 0\n  b: 1\n  a: 2", "again on line 4"),
        ("classes: {a: 0}", "2 to 255"),
        ("classes: [a, b]", "needs its mask value"),
        ("clases: {a: 0, b: 1}", "did you mean 'classes'"),
        ("resize: 256", r"\[height, width\]"),
        ("bands: [0, 1]", "from 1"),
        ("classes:\n\ta: 0", "line 2"),
        ("- a", "expected settings"),
        ("classes:\n  a: 0\n\tb: 1", "line 3.*not a tab"),
        ("classes:\n  a: 0\n  b:\xa01\nresize: [1, 1]", "line 3.*no-break"),
        ("classes:\n\xa0\xa0a: 0", "plain spaces"),
        ("classes:\n  a:0\n  b: 1", "line 2.*space after the colon"),
        ("classes:\n  a:0\n  b:1", "space after the colon"),
        ("```yaml\nbands: 1\n```", "line 1.*code fence"),
        ("classes: {a: 0, b: 1}\nignore: [#9B9B9B]", "line 2.*needs quotes"),
        ("classes:\n  a: 0\n   b: 1", "line 3 is not valid YAML"),
        ("classes: {0: land, 1: water}", "name comes first"),
        ("classes:\n- a: 0\n- b: 1", "no dash"),
        ("classes: {a: [0, 0, 0], b: [0, 0, 255]}", "would be '#0000FF'"),
        ("classes: {a: other, b: 1}\nignore: other", "both claim"),
        ("ignore: 3", "needs 'classes'"),
    ],
)
def test_a_mistake_names_the_file_and_cause(tmp_path, text, cause):
    (tmp_path / "dataset.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=rf"dataset\.yaml: .*{cause}"):
        read_spec(tmp_path)


def test_all_mistakes_come_at_once(tmp_path):
    (tmp_path / "dataset.yaml").write_text("band: 1\nresize: 5\nclasses: {a: red, b: blue}")
    with pytest.raises(InputError, match=r"(?s)'band'.*'resize'.*'red'.*'blue'"):
        read_spec(tmp_path)


def test_another_encoding_is_not_guessed(tmp_path):
    (tmp_path / "dataset.yaml").write_text(FULL, "cp1252")
    with pytest.raises(InputError, match=r"dataset\.yaml is not UTF-8"):
        read_spec(tmp_path)


@pytest.mark.parametrize("name", ["Dataset.YAML", "dataset.yml", "dataset.yaml.txt"])
def test_the_file_as_people_name_it(tmp_path, name):
    (tmp_path / name).write_text("resize: [1, 2]")
    assert read_spec(tmp_path).resize == (1, 2)


def test_a_class_can_claim_nan_and_ignore_can_take_the_rest(tmp_path):
    (tmp_path / "dataset.yaml").write_text("classes: {a: NaN, b: 1}\nignore: other")
    mask = read_mask(save_raster(tmp_path / "m.tif", np.float32([[np.nan, 1, 0, 7]])))
    assert read_spec(tmp_path).legend.decode(mask).tolist() == [[0, 1, 255, 255]]

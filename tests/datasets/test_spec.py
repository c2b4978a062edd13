import pytest

from mmseg_mamba.datasets.spec import read_spec
from mmseg_mamba.errors import InputError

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
    ],
)
def test_a_mistake_names_the_file_and_cause(tmp_path, text, cause):
    (tmp_path / "dataset.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"dataset\.yaml: .*{cause}"):
        read_spec(tmp_path)

import csv
import json
import os
import re
import shlex
import shutil
import statistics
import zipfile
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import mmseg_mamba
from mmseg_mamba.comparison.runs import read_curves

from ..helpers import WATER_YAML, make_folder, refusal, run, snapshot

VARIANTS = {
    "seed0": [],
    "seed1": ["randomness.seed=1"],
    "plain": ["model.neck.fusion=None", "optim_wrapper.optimizer.lr=0.0"],
}


def train_and_test(config, data, work_dir, *options):
    options = ["train_cfg.max_iters=20", "default_hooks.logger.interval=5", *options]
    assert (
        run("train", config, "--data", data, "--work-dir", work_dir, "--cfg-options", *options) == 0
    )
    assert run("test", work_dir / "resolved_config.py", work_dir / "model.pth") == 0


@pytest.fixture(scope="module")
def originals(tmp_path_factory, tiny_config):
    root = tmp_path_factory.mktemp("compared")
    data = make_folder(root / "data", {"train": 6, "val": 9}, WATER_YAML + "resize: [32, 40]")
    for name, options in VARIANTS.items():
        train_and_test(tiny_config, data, root / "runs" / name, *options)
    return root


@pytest.fixture
def runs(originals, tmp_path, monkeypatch):
    """A copy of the runs, as the current folder."""
    monkeypatch.chdir(shutil.copytree(originals / "runs", tmp_path / "runs"))
    return tmp_path / "runs"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())
        with path.with_suffix(".csv").open(encoding="utf-8-sig", newline="") as file:
            self.rows = list(csv.DictReader(file))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs
        self.text += " " * (tag in ("td", "th"))

    def handle_data(self, data):
        self.text += data

    def pictures(self, kind):
        sources = [value for name, value in self.attributes if name in ("src", "href")]
        assert all(source.startswith("data:image/") for source in sources)
        return sum(source.startswith(f"data:image/{kind}") for source in sources)


@pytest.fixture
def compare(tmp_path):
    def page(*words):
        assert run("compare", *words, "--out", tmp_path / "report.html") == 0
        return Page(tmp_path / "report.html")

    return page


def metrics(work_dir, **changes):
    found = json.loads((work_dir / "metrics.json").read_text()) | changes
    (work_dir / "metrics.json").write_text(json.dumps(found))
    return found


def image_ious(work_dir):
    with zipfile.ZipFile(work_dir / "metrics.images.zip") as archive:
        return np.array([i["IoU"] for i in json.loads(archive.read("index.json"))["images"]])


def test_seeds_are_pooled_and_an_ablation_of_the_same_name_is_not(runs, compare):
    for model in runs.glob("*/*.pth"):
        model.unlink()
    page = compare("plain", "seed0", "seed1", "./seed1")
    pooled, plain = page.rows
    found = [metrics(runs / name)["mIoU"] for name in ("seed0", "seed1")]
    mean, deviation = statistics.mean(found), statistics.stdev(found)
    assert (pooled["Network"], pooled["Seeds"], plain["Runs"]) == ("tiny (seed0)", "0, 1", "1")
    assert [float(pooled[key]) for key in ("mIoU", "mIoU SD")] == pytest.approx(
        [mean, deviation], abs=1e-4
    )
    water = metrics(runs / "plain")["classes"]["water"]["IoU"]
    assert (float(plain["IoU (water)"]), plain["mIoU SD"]) == (pytest.approx(water, abs=1e-4), "")
    assert f"{mean:.2f} ± {deviation:.2f}" in page.text
    assert "they differ in optim_wrapper.optimizer.lr, model.neck.fusion." in page.text
    assert (page.pictures("svg"), page.pictures("jpeg")) == (4 + 2, 8 * 4)
    assert "Sensors" not in page.text
    assert float(plain["Parameters, M"]) < float(pooled["Parameters, M"])
    assert (
        0 < float(plain["GMACs"]) < float(pooled["GMACs"]) and float(plain["Training, minutes"]) > 0
    )


def test_each_sensor_is_scored_alone_and_together(tiny_config, tmp_path, compare):
    yaml = WATER_YAML + "resize: [32, 40]"
    uav, gf2 = (make_folder(tmp_path / n, yaml=yaml, seed=i) for i, n in enumerate(["uav", "gf2"]))
    found = {}
    for name, data in {"alone": [uav], "together": [uav, gf2]}.items():
        model = mmseg_mamba.train(tiny_config, data=data, work_dir=tmp_path / name).model
        found[name] = mmseg_mamba.test(model, data=data)
    alone = found["alone"]["classes"]["water"]["IoU"]
    on_uav, on_gf2 = (
        each["classes"]["water"]["IoU"] for each in found["together"]["folders"].values()
    )
    text = compare(tmp_path / "alone", tmp_path / "together").text
    assert re.search(rf"uav uav \+ gf2 \d tiny \S+ {on_uav:.2f} \(\{on_uav - alone:+.2f}\)", text)
    assert re.search(rf"gf2 uav \+ gf2 \d tiny \S+ {on_gf2:.2f} [^(]", text)


def test_the_validation_loss_is_the_cross_entropy_of_the_labelled_pixels(trained):
    predictor, losses = mmseg_mamba.Predictor(trained.model, precision="float32"), []
    for path in sorted(trained.data.glob("images/val/*")):
        is_water = np.asarray(Image.open(trained.data / "masks/val" / path.name)) > 0
        land, water = predictor.probabilities(path)
        losses.append(-np.log(np.where(is_water, water, land)).mean())
    curves = read_curves(trained.work_dir).validation
    best = max(curves["mIoU"], key=curves["mIoU"].get)
    assert curves["cross_entropy"][best] == pytest.approx(np.mean(losses), rel=0.02)


@pytest.mark.parametrize(("words", "classes"), [([], [0, 1]), (["--class", "water"], [1])])
def test_the_p_value_is_scipys_on_the_seeds_mean_scores(runs, compare, words, classes):
    seed0, seed1, plain = (image_ious(runs / name)[:, classes].mean(1) for name in VARIANTS)
    gains = (seed0 + seed1) / 2 - plain
    p = stats.wilcoxon(gains).pvalue
    row = f"tiny (plain) 9 0 0 {gains.mean():+.2f} 0 {p:.3g} {p:.3g} tiny (seed0) is better"
    assert row in compare(*VARIANTS, *words).text


@pytest.mark.parametrize(
    ("change", "flag"),
    [
        ({"split": "test"}, "Split differs"),
        ({"effective_batch": 16}, "Effective batch differs"),
        ({"pretrained": ["imagenet.pth"]}, "Pretraining differs"),
        ({"checkpoint": "last"}, "Checkpoint differs"),
    ],
)
def test_other_conditions_are_flagged_and_not_pooled(runs, compare, capsys, change, flag):
    metrics(runs / "seed1", **change)
    page = compare("seed0", "seed1")
    assert flag in page.text and flag in capsys.readouterr().out
    assert [flag.removesuffix(" differs") in row["Rows differ in"] for row in page.rows] == [1, 1]


def test_a_repeated_seed_is_flagged(runs, compare):
    shutil.copytree(runs / "seed0", runs / "again")
    assert "repeats a seed (0, 0)" in compare("seed0", "again").text


def test_other_images_of_the_same_names_are_not_paired(runs, compare, tmp_path):
    other = make_folder(tmp_path / "data", {"val": 9}, seed=5)
    assert run("test", "plain/resolved_config.py", "plain/model.pth", "--data", other) == 0
    assert "needs two networks with results for the same images" in compare("seed0", "plain").text
    assert "is better" in compare("seed0", "plain/metrics.1.json").text


def test_a_test_in_another_folder_finds_its_training(runs, compare):
    assert run("test", "seed1/resolved_config.py", "seed1/model.pth", "--work-dir", "apart") == 0
    assert [row["Seeds"] for row in compare("seed0", "apart").rows] == ["0, 1"]


@pytest.mark.parametrize("stale", [False, True])
def test_a_run_without_its_per_image_results_gets_the_command(runs, compare, capsys, stale):
    (runs / "plain/metrics.images.zip").unlink()
    if stale:
        shutil.copy(runs / "seed0/metrics.images.zip", runs / "plain")
    page = compare("seed0", "plain")
    assert len(page.rows) == 2 and "Left out from here on: tiny (plain)" in page.text
    (line,) = (line for line in capsys.readouterr().out.splitlines() if "mmseg-mamba test" in line)
    assert run(*shlex.split(line.partition("mmseg-mamba")[2], posix=os.name != "nt")) == 0
    assert "is better" in compare("seed0", "plain").text


def test_a_config_is_never_executed(runs, compare):
    with (runs / "seed0/resolved_config.py").open("a") as config:
        config.write("\nload_from = open('executed', 'w')\n")
    assert len(compare("seed0").rows) == 1 and not (runs / "executed").exists()


@pytest.mark.skipif(os.name == "nt", reason="Windows forbids these file names")
def test_names_stay_text(tiny_config, compare, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    classes = ["=1+1;@x</td><script>alert(1)</script>", '$\\frac$ {{ 7*7 }} &amp; "水"']
    data = make_folder(
        tmp_path / "+<u>", yaml=json.dumps({"classes": dict(zip(classes, (0, 255), strict=True))})
    )
    image = '"><img src=x onerror=alert(1)>'
    for path in data.glob("*/val/val0.png"):
        path.rename(path.with_stem(image))
    config = shutil.copy(tiny_config, tmp_path / "=<marquee>.py")
    train_and_test(config, data, tmp_path / "@SUM(1)")
    page = compare("@SUM(1)", "--class", classes[0])
    assert all(name in page.text for name in (*classes, image, "=<marquee>", "+<u>"))
    assert not page.tags & {"script", "marquee", "u"} and page.pictures("jpeg") == 3 * 3
    (row,) = page.rows
    assert [row[key] for key in ("Network", "Work dirs", "Test data")] == [
        "'=<marquee>", "'@SUM(1)", "'+<u>",
    ]  # fmt: skip
    assert all(f"IoU ({name})" in row for name in classes)


def test_curves_join_a_resumed_run_and_place_epochs_by_iteration(tmp_path):
    logs = {
        "1": '{"loss": 3, "step": 50}\n{"mIoU": 10, "step": 1}\n{"loss": 9, "step": 100}\n{"los',
        "2": '{"loss": 2, "step": 100}\n{"loss": NaN, "step": 150}\n{"mIoU": 20, "step": 3}',
        "3": '{"mIoU": 99, "step": 0}',
    }
    for name, text in logs.items():
        (tmp_path / name / "vis_data").mkdir(parents=True)
        (tmp_path / name / "vis_data/scalars.json").write_text(text)
    losses, validation = read_curves(tmp_path)
    assert (losses, validation["mIoU"]) == ({50: 3, 100: 2}, {50: 10, 150: 20})


def test_mistakes_write_nothing(runs, capsys):
    damage = {
        "cut/metrics.json": "{",
        "other/metrics.json": "{}",
        "zip/metrics.images.zip": "PK",
        "config/resolved_config.py": "model = dict(",
    }
    for name, text in damage.items():
        shutil.copytree(runs / "seed0", (runs / name).parent)
        (runs / name).write_text(text)
    (runs / "plain/metrics.json").unlink()
    (runs / "mine.csv").write_text("my,table")
    before = snapshot(runs)
    for cause, words in {
        "plain has not been tested. Run: mmseg-mamba test plain": ["seed0", "plain"],
        "nowhere is missing": ["nowhere"],
        "is not a work dir": ["."],
        "metrics.json is not as": ["cut"],
        "it lacks 'checkpoint_path'": ["other"],
        "metrics.images.zip is damaged": ["zip"],
        "resolved_config.py is damaged": ["config"],
        "none of the runs' classes": ["seed0", "--class", "ice"],
        "ends in .html": ["seed0", "--out", "seed1"],
        "mine.csv is not an earlier result": ["seed0", "--out", "mine.html"],
    }.items():
        assert cause in refusal(capsys, "compare", "--out", "report.html", *words)
    assert snapshot(runs) == before

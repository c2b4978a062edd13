import gc
import os
from pathlib import Path
from types import SimpleNamespace

if "PYTEST_XDIST_WORKER" in os.environ:
    # Each worker has one core, and OpenMP's threads would spin while they wait for another.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")

import pytest
import torch

if not torch.cuda.is_available():
    # Triton reads this as it is imported.
    os.environ["TRITON_INTERPRET"] = "1"

from mmengine.registry import init_default_scope

from mmseg_mamba.config.load import shipped_configs

from .helpers import TINY_CONFIG, WATER_YAML, make_folder, run


@pytest.fixture(autouse=True)
def seeded_in_mmseg_scope():
    torch.manual_seed(0)
    init_default_scope("mmseg")


@pytest.fixture(autouse=True)
def quick_garbage_collection():
    """MMEngine collects garbage for each dataset, and would search all that is imported."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_unconfigure():
    gc.unfreeze()  # or Triton would report its objects as leaked


@pytest.fixture
def real_data():
    if not os.environ.get("MMSEG_MAMBA_DATA"):
        pytest.skip("MMSEG_MAMBA_DATA is not set")
    return Path(os.environ["MMSEG_MAMBA_DATA"])


@pytest.fixture(scope="session")
def tiny_config(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "tiny.py"
    path.write_text(TINY_CONFIG.format(base=str(shipped_configs()["quick/hymambanet"])))
    return path


def _train(root, config, yaml):
    data, work_dir = make_folder(root / "data", yaml=yaml), root / "run"
    options = ["--cfg-options", "train_cfg.max_iters=40"]
    assert run("train", config, "--data", data, "--work-dir", work_dir, *options) == 0
    return SimpleNamespace(
        config=config,
        data=data,
        work_dir=work_dir,
        model=work_dir / "model.pth",
        resolved=work_dir / "resolved_config.py",
    )


@pytest.fixture(scope="session")
def trained(tmp_path_factory, tiny_config):
    """A finished run on resized pictures. Tests must leave it as it is."""
    return _train(tmp_path_factory.mktemp("resized"), tiny_config, WATER_YAML + "resize: [32, 40]")


@pytest.fixture(scope="session")
def trained_on_crops(tmp_path_factory, tiny_config):
    return _train(tmp_path_factory.mktemp("crops"), tiny_config, WATER_YAML)


@pytest.fixture(scope="session")
def per_pixel(tmp_path_factory):
    """A small random forest from a tiled scene: exact on generated scenes, whatever the tiles."""
    pytest.importorskip("sklearn")
    pytest.importorskip("rasterio")
    from .scenes import PONDS, photo_of, save_polygons, save_scene, water_of

    root = tmp_path_factory.mktemp("forest")
    scene = save_scene(root / "scene.tif", photo_of(water_of(PONDS)))
    labels = ["--labels", save_polygons(root / "ponds.gpkg", PONDS), "--classes", "land", "water"]
    assert (
        run("tile", scene, *labels, "--fully-labelled", "--size", 32, "--out", root / "data") == 0
    )
    options = ["--cfg-options", "model.decode_head.trees=3"]
    assert (
        run("train", "quick/random-forest", "--data", root / "data", "--work-dir", root, *options)
        == 0
    )
    return root / "model.pth"


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["MMSEG_MAMBA_CACHE"] = str(tmp_path_factory.mktemp("cache"))

"""Finds and loads configs, and reaches into their parts."""

import ast
import copy
import difflib
import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config, ConfigDict
from mmengine.runner import Runner

from ..compat import stated_bases
from ..utils.errors import InputError
from ..utils.shipped import CONFIGS, shipped_base

DEFAULT_CONFIG = "auto/small"

# What MMEngine's runner reads if it is there.
_OPTIONAL_SETTINGS = (
    *inspect.signature(Runner).parameters, "compile", "sync_bn", "find_unused_parameters",
    "model_wrapper_cfg", "activation_checkpointing", "efficient_conv_bn_eval", "custom_imports",
    "amp",
)  # fmt: skip
_PIPELINE_USERS = {
    "train_pipeline": ("train_dataloader",),
    "test_pipeline": ("val_dataloader", "test_dataloader"),
}
_LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")


def shipped_configs() -> dict[str, Path]:
    """The paths of the shipped configs, by names such as "quick/hymambanet"."""
    paths = sorted(path for path in CONFIGS.glob("*/*.py") if path.parent.name != "_base_")
    return {f"{path.parent.name}/{path.stem}": path for path in paths}


def load_config(name: str | Path, options: Mapping[str, Any] | None = None) -> Config:
    """Load a config file or a shipped name, and apply `--cfg-options`."""
    shipped = shipped_configs()
    short_name = str(name).replace("\\", "/").removeprefix("configs/").removesuffix(".py")
    path = Path(name) if Path(name).is_file() else shipped.get(short_name)
    if path is None:
        close = difflib.get_close_matches(short_name, shipped, 1, cutoff=0.5)
        hint = f"Did you mean {close[0]}? " if close else ""
        raise InputError(f"There is no config {name}. {hint}`mmseg-mamba info` lists ours.")
    if path.suffix != ".py":
        raise InputError(f"{path} is not a config, which is a .py file and comes first.")
    try:
        config = Config.fromfile(path)
    except Exception as error:  # a config is a program, and can raise anything
        cause: BaseException = error
        while str(cause).startswith("Failed to import") and cause.__context__:
            cause = cause.__context__  # MMEngine wraps it twice, and names no missing module
        raise InputError(f"{path} can't be loaded: {type(cause).__name__}: {cause}") from None
    if "model" not in config:
        raise InputError(f"{path} is not a whole config: it has no model.")
    for key in options or {}:
        if key.partition(".")[0] not in (*config, *_OPTIONAL_SETTINGS):
            raise InputError(
                f"--cfg-options can't set {key}: {path} has no such setting. Give its whole "
                "path, as in train_cfg.max_iters or optim_wrapper.optimizer.lr."
            )
    for name in _PIPELINE_USERS:
        if _last_changes_only_the_name(path, name):
            _use_pipeline(config, name)
    apply_options(config, options or {})
    for name in _PIPELINE_USERS:
        own = {key: v for key, v in (options or {}).items() if key.partition(".")[0] == name}
        for loader in _PIPELINE_USERS[name] if own else ():
            if config.get(loader):
                holder = Config({name: copy.deepcopy(dataset_of(config[loader]).pipeline)})
                apply_options(holder, own)
                dataset_of(config[loader]).pipeline = holder[name]
    return config


def _use_pipeline(config: Config, name: str) -> None:
    for loader in filter(config.get, _PIPELINE_USERS[name]):
        dataset_of(config[loader]).pipeline = copy.deepcopy(config[name])


def _last_changes_only_the_name(path: Path, name: str) -> bool | None:
    """Whether the last file to set pipeline `name` did not give it to a loader; None if none did.

    A loader keeps the pipeline that its own file gave it, so MMEngine would ignore that change.
    """
    tree = ast.parse(path.read_bytes())
    loaders, sets_name = _PIPELINE_USERS[name], False
    for statement in tree.body:
        code = ast.unparse(statement)
        if code.startswith(loaders) and "pipeline" in code:
            return False
        sets_name = sets_name or bool(re.match(rf"(_base_\.)?{name}\b", code))
    if sets_name:
        return True
    bases = (shipped_base(base) or path.parent / base for base in stated_bases(path))
    files = (file for file in bases if file.suffix == ".py" and "::" not in str(file))
    answers = (_last_changes_only_the_name(file, name) for file in files)
    return next((answer for answer in answers if answer is not None), None)


def apply_options(config: Config, options: Mapping[str, Any]) -> None:
    for key, value in options.items():
        try:
            config.merge_from_dict({key: value})
        except (KeyError, TypeError, IndexError, AttributeError) as error:
            raise InputError(f"--cfg-options can't set {key}: {error}") from None


def dataset_of(loader: ConfigDict) -> ConfigDict:
    """A data loader's dataset, from inside any wrapper that repeats it."""
    dataset = loader.dataset
    while "dataset" in dataset:
        dataset = dataset.dataset
    return dataset


def loaders_of(config: Config) -> Iterator[ConfigDict]:
    return (config[key] for key in _LOADERS if config.get(key))


def pipelines_of(config: Config) -> list[list[ConfigDict]]:
    """The config's pipelines, each once even if it is used in several places."""
    named = [config.get(f"{use}_pipeline") for use in ("train", "test", "tta")]
    used = [dataset_of(loader).get("pipeline") for loader in loaders_of(config)]
    return list({id(pipeline): pipeline for pipeline in named + used if pipeline}.values())


def is_folder_dataset(dataset: ConfigDict) -> bool:
    return dataset.get("type") == "FolderDataset"


def use_data(config: Config, folders: Sequence[str | Path]) -> None:
    """Apply `--data`."""
    for dataset in map(dataset_of, loaders_of(config)):
        if len(folders) > 1 and not is_folder_dataset(dataset):
            raise InputError(f"{dataset.type} takes one --data folder, not {len(folders)}.")
        dataset.data_root = str(folders[0]) if len(folders) == 1 else list(map(str, folders))


def default_work_dir(config: Config, folders: Sequence[str | Path] = ()) -> Path:
    """The config's own work dir, or else `work_dirs/<config>[_<data>]`."""
    names = [Path(config.filename).stem, *(Path(folder).resolve().name for folder in folders[:3])]
    return Path(config.get("work_dir") or Path("work_dirs", "_".join(names)))


def as_list(parts: Any) -> list[Any]:
    return [] if parts is None else list(parts) if isinstance(parts, list | tuple) else [parts]

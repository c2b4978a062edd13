"""Spreads prediction jobs over a Ray cluster, whose machines see the same paths."""

import importlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest import mock

import torch

from ..utils.errors import InputError
from .jobs import Prediction, PredictorOptions, run_job
from .outputs import Job, OutputOptions

LOCAL = "local"
_RETRIES = 2


class Cluster(NamedTuple):
    address: str
    workers: int | None = None  # of a local cluster
    imports: Sequence[str] = ()  # modules that each worker needs


@contextmanager
def _connected(address: str, workers: int | None) -> Iterator[Any]:
    if address == LOCAL:
        # Read as Ray is imported. The first keeps the cluster on the loopback address.
        os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs Ray: install this package with its `ray` extra.") from None
    quiet = {"logging_level": "ERROR", "log_to_driver": False}
    try:
        if address == LOCAL:
            # That server probes the cloud providers' metadata addresses even with the dashboard
            # and usage reports switched off, and tasks don't need it.
            with mock.patch("ray._private.node.Node.start_api_server"):
                ray.init(LOCAL, num_cpus=workers, include_dashboard=False, **quiet)
        else:
            ray.init(address, **quiet)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"Can't reach a Ray cluster at {address}: {error}") from None
    try:
        yield ray
    finally:
        ray.shutdown()


def _work(
    job: Job, model: PredictorOptions, options: OutputOptions, modules: Sequence[str], threads: int
) -> Prediction:
    torch.set_num_threads(threads)
    for module in modules:
        importlib.import_module(module)
    return run_job(job, model, options)


def run_on_ray(
    cluster: Cluster, jobs: Sequence[Job], model: PredictorOptions, options: OutputOptions
) -> Iterator[Prediction]:
    """Yield results as they finish. A job whose worker dies goes to another, a few times."""
    address, workers, modules = cluster
    with _connected(address, workers) as ray:
        use_gpus = model.device != "cpu" and ray.cluster_resources().get("GPU", 0) > 0
        threads = max(1, torch.get_num_threads() // workers) if workers and address == LOCAL else 1
        # Without max_calls=0, Ray starts a new worker, which loads the model, for every GPU task.
        task = ray.remote(num_gpus=int(use_gpus), max_retries=_RETRIES, max_calls=0)(_work)
        pending = {task.remote(job, model, options, modules, threads): job for job in jobs}
        while pending:
            (ready,), _ = ray.wait(list(pending))
            job = pending.pop(ready)
            try:
                yield ray.get(ready)
            except ray.exceptions.RayError as error:
                reason = str(error).strip().splitlines()[-1]
                yield Prediction(job.image, error=f"{job.image} failed on the cluster: {reason}")

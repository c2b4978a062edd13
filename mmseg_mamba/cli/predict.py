"""Write a mask for each image, and a map with hectares for each georeferenced scene."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..console import Meter, new_console, say
from ..errors import InputError
from ..inference.areas import write_areas
from ..inference.batch import ModelChoice, Outcome, run_job
from ..inference.cluster import run_on_ray
from ..inference.frames import is_video
from ..inference.planning import plan_jobs
from ..inference.products import Job, Order
from ..inference.scene import SceneOptions
from .common import add_device_option, add_import_option, add_precision_option, import_modules
from .video import add_video_options, predict_videos


def add_arguments(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("model", type=Path, help="a model.pth, or an exported .onnx file")
    option("inputs", nargs="+", metavar="input", help="images, folders, quoted globs or videos")
    option("--out", type=Path, required=True, metavar="DIR", help="where results go")
    option("--overlay", "--preview", action="store_true", help="also write <stem>_overlay.png")
    option("--bands", type=int, nargs="+", metavar="N", help="which to read, from 1")
    option("--scale", type=float, nargs="+", metavar="X", help="multiply values, by band or all")
    option("--offset", type=float, nargs="+", metavar="X", help="then add this")
    option(
        "--min-size", type=int, default=0, metavar="PIXELS", help="remove smaller specks and holes"
    )
    add_device_option(parser)
    add_precision_option(parser)
    add_import_option(parser)

    option = parser.add_argument_group("georeferenced scenes").add_argument
    option("--confidence", action="store_true", help="also write <stem>_confidence.tif")
    option("--polygons", action="store_true", help="also write <stem>.gpkg")
    option("--resample", action="store_true", help="run at the model's ground resolution")
    option("--cloud-mask", metavar="FILE", help="a raster; {stem} stands for each scene's stem")
    option("--cloud-values", type=float, nargs="+", metavar="X", help="default: all but 0")
    option("--tile", type=int, metavar="PIXELS", help="default: the model's")
    option("--stride", type=int, metavar="PIXELS", help="default: the model's")
    option(
        "--ray", metavar="ADDRESS", help="spread the inputs over a Ray cluster; local starts one"
    )
    option("--workers", type=int, metavar="N", help="for --ray local; default: one a core")
    add_video_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.workers is not None and arguments.ray != "local":
        raise InputError("--workers is for --ray local.")
    if arguments.cloud_values and not arguments.cloud_mask:
        raise InputError("--cloud-values needs --cloud-mask.")
    import_modules(arguments.modules)
    numbers = (arguments.bands, arguments.scale, arguments.offset)
    bands, scale, offset = (values and tuple(values) for values in numbers)
    model = arguments.model.absolute()
    choice = ModelChoice(model, arguments.device, bands, scale, offset, arguments.precision)
    clouds = arguments.cloud_mask and str(Path(arguments.cloud_mask).absolute())
    scene = SceneOptions(
        arguments.tile, arguments.stride, arguments.resample, clouds, arguments.cloud_values
    )
    order = Order(
        arguments.overlay, arguments.confidence, arguments.polygons, arguments.min_size, scene
    )
    if any(map(is_video, arguments.inputs)):
        for_scenes = replace(order, overlay=False, min_size=0) != Order() or arguments.ray
        if for_scenes or not all(map(is_video, arguments.inputs)):
            raise InputError("Video needs a command of its own, without images or scene options.")
        return predict_videos(choice.load(), arguments.inputs, arguments)
    if arguments.zone or arguments.objects:
        raise InputError("--zone and --objects are for video, and none of the inputs is one.")
    inputs = list(map(Path, arguments.inputs))
    if arguments.ray is None:
        return predict(choice, inputs, arguments.out, order)
    if arguments.workers is not None and arguments.workers < 1:
        raise InputError("--workers must be at least 1.")
    classes = replace(choice, device="cpu").load().classes  # this machine need have no GPU
    out = arguments.out.absolute()
    jobs = plan_jobs([path.absolute() for path in inputs], out, order)
    outcomes = run_on_ray(arguments.ray, arguments.workers, jobs, choice, order, arguments.modules)
    with Meter("Input", len(jobs)) as meter:
        return _report(outcomes, jobs, out, classes, meter)


def predict(choice: ModelChoice, inputs: Sequence[Path], out: Path, order: Order) -> int:
    """A bad input is reported and the rest go on; the exit status then is 1."""
    classes, jobs = choice.load().classes, plan_jobs(inputs, out, order)
    with Meter("Input", len(jobs)) as meter:

        def outcomes() -> Iterator[Outcome]:
            for done, job in enumerate(jobs):

                def on_tiles(tiles: int, total: int, done: int = done) -> None:
                    meter.update(done + tiles / total, f"tile {tiles}/{total}")

                yield run_job(job, choice, order, on_tiles)

        return _report(outcomes(), jobs, out, classes, meter)


def _report(
    outcomes: Iterable[Outcome],
    jobs: Sequence[Job],
    out: Path,
    classes: Sequence[str],
    meter: Meter,
) -> int:
    written = skipped = maps = 0
    errors = new_console(stderr=True)
    for done, (job, notes, was_skipped, error) in enumerate(outcomes, 1):
        meter.update(done)
        if error is not None:
            errors.print(f"error: {error}")
            continue
        written, skipped = written + (not was_skipped), skipped + was_skipped
        for warning in notes.get("warnings", ()):
            errors.print(f"warning: {job.image}: {warning}.")
        if areas := notes.get("areas"):
            maps += 1
            sizes = ", ".join(
                f"{name} {pixels} pixels" if hectares is None else f"{name} {hectares:.4f} ha"
                for _, name, pixels, hectares in areas["rows"]
            )
            reason = f" (no hectares: {areas['why_none']})" if areas["why_none"] else ""
            meter.console.print(f"{job.image}: {sizes}{reason}")
    if written or skipped:
        ids = ", ".join(f"{index} {name}" for index, name in enumerate(classes))
        unchanged = f", and skipped {skipped} that are up to date" if skipped else ""
        say(f"Wrote {written} of {len(jobs)} masks to {out}{unchanged} (pixel values: {ids})")
    if maps:
        say(f"Areas: {write_areas(out)}")
    return int(written + skipped < len(jobs))

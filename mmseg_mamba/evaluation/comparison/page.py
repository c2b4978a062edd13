"""The comparison as one HTML page, with no scripts and nothing to fetch."""

import base64
import io
from collections.abc import Sequence

import jinja2
import numpy as np
from PIL import Image

from . import charts
from .networks import Network, differing_conditions, flags, grouped
from .paired import SIGNIFICANCE_LEVEL, Pairing
from .table import SCORES_OF_A_CLASS, score_headings
from .template import PAGE


def as_html(
    networks: Sequence[Network], pairings: Sequence[Pairing], class_name: str | None
) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(colour=charts.colour_of, jpeg=_jpeg_address)
    environment.filters.update(score=Network.score, class_score=Network.class_score)
    drawn = {
        "Accuracy against speed": charts.accuracy_against_speed(networks),
        "Training loss": charts.curves(networks, "Loss", lambda run: run.losses),
        "Validation": charts.curves(networks, "mIoU (%)", lambda run: run.validation),
    }
    paired = {network.number for pairing in pairings for network in pairing.networks}
    return environment.from_string(PAGE).render(
        networks=networks,
        test_sets=grouped(networks, lambda network: network.runs[0].test_set),
        headings=score_headings(networks),
        class_headings=SCORES_OF_A_CLASS,
        flags=flags(networks),
        differing=differing_conditions(networks),
        charts={title: _address("svg+xml", svg) for title, svg in drawn.items() if svg},
        without_log=[run for network in networks for run in network.runs if not run.losses],
        pairings=pairings,
        unpaired=[network for network in networks if network.number not in paired],
        class_name=class_name,
        level=SIGNIFICANCE_LEVEL,
    )


def _address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _jpeg_address(pixels: np.ndarray) -> str:
    with io.BytesIO() as file:
        Image.fromarray(pixels).save(file, "JPEG", quality=85)
        return _address("jpeg", file.getvalue())

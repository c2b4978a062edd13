"""The selective scan in standard ONNX operators.

A runtime pays for every step of a `Scan`, so all chunks advance together: once from zero, to find
what each adds to the state, and again from their true starts. That is a few times the root of the
length in steps, and three nodes at any length. torch can't emit a `Scan`, so it emits stand-ins.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .contract import ScanInputs

_DOMAIN = "mmseg_mamba"
_UPDATE = "decay = Exp(exponent) kept = Mul(decay, h) h_out = Add(kept, added)"
_TOKEN = f"exponent = Mul(step, A) added = Mul(drive, B) {_UPDATE} A_out = Identity(A)"
# For each stand-in: its states, what it reads and what it writes at each step, and its nodes.
_BODIES = {
    "Summarise": (("h", "A"), ("step", "drive", "B"), (), _TOKEN),
    "Carry": (("h",), ("exponent", "added"), ("start",), f"{_UPDATE} start = Identity(h)"),
    "Read": (("h", "A"), ("step", "drive", "B", "C"), ("y",), f"{_TOKEN} y = MatMul(C, h_out)"),
}


def _stand_in(name: str, inputs: list[Tensor], written: list[Any]) -> list[Tensor]:
    shapes = [state.shape for state in inputs[: len(_BODIES[name][0])]] + written
    ranks = {"ranks": [inputs[0].ndim]}
    emit: Any = torch.onnx.ops.symbolic_multi_out
    types = [torch.float32] * len(shapes)
    return emit(f"{_DOMAIN}::{name}", inputs, ranks, dtypes=types, shapes=shapes, version=1)


def exported_scan(inputs: ScanInputs, softplus: bool) -> tuple[Tensor, Tensor]:
    """The output and the last state, for a static length."""
    directions, batch, length, channels = inputs.delta.shape
    width = math.isqrt(length - 1) + 1
    chunks = math.ceil(length / width)
    order = inputs.visiting_order()
    lanes = torch.arange(directions)[:, None] * length
    # Rows of (direction, token), ordered by (step in chunk, chunk, direction); then padding.
    visited = F.pad(order + lanes, (0, chunks * width - length), value=directions * length)
    rows = visited.unflatten(1, (chunks, width)).permute(2, 1, 0).flatten()

    def by_step(tokens: Tensor) -> Tensor:
        """`(width, chunks, directions, batch, n)`; padding is zero, which keeps the state."""
        table = F.pad(tokens.transpose(1, 2).flatten(0, 1), (0, 0, 0, 0, 0, 1))
        return table.index_select(0, rows).unflatten(0, (width, chunks, directions))

    step = inputs.delta + inputs.bias[:, None, None]
    step = F.softplus(step) if softplus else step
    steps, drives = by_step(step)[..., None, :], by_step(step * inputs.x)[..., None, :]
    B, C = by_step(inputs.B)[..., None], by_step(inputs.C)[..., None, :]
    A = inputs.A.transpose(1, 2)[None, :, None]
    zero = torch.zeros(1).expand(chunks, directions, batch, A.shape[3], channels)
    added, _ = _stand_in("Summarise", [zero, A, steps, drives, B], [])
    last, starts = _stand_in("Carry", [zero[0], steps.sum(0) * A, added], [zero.shape])
    *_, y = _stand_in("Read", [starts, A, steps, drives, B, C], [steps.shape])

    places = torch.zeros(directions * length + 1, dtype=torch.int64).scatter(
        0, rows, torch.arange(len(rows))
    )
    y = y.view(-1, batch, channels).index_select(0, places[:-1]).unflatten(0, (directions, length))
    return y.transpose(1, 2) + inputs.D[:, None, None] * inputs.x, last.transpose(2, 3)


def replace_stand_ins(model: Any) -> None:
    """In an `onnx.ModelProto`, turn each stand-in into a `Scan`."""
    from onnx import compose, helper, parser

    for number, node in enumerate(node for node in model.graph.node if node.domain == _DOMAIN):
        states, read, written, nodes = _BODIES[node.op_type]
        # ONNX Runtime needs the rank of each of a body's values.
        shape = ",".join("?" * node.attribute[0].ints[0])
        inputs = ", ".join(f"float[{shape}] {name}" for name in (*states, *read))
        names = (*(f"{state}_out" for state in states), *written)
        outputs = ", ".join(f"float[{shape}] {name}" for name in names)
        body = parser.parse_graph(f"step ({inputs}) => ({outputs}) {{ {nodes} }}")
        body = compose.add_prefix_graph(body, f"scan{number}_")
        node.CopyFrom(
            helper.make_node(
                "Scan", node.input, node.output, node.name, body=body, num_scan_inputs=len(read)
            )
        )
    for entry in [entry for entry in model.opset_import if entry.domain == _DOMAIN]:
        model.opset_import.remove(entry)

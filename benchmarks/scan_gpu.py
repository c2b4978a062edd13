"""The scan with its backward pass, in bfloat16, beside mamba-ssm's `selective_scan_cuda`."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import torch
from mamba_ssm.ops import selective_scan_interface
from mamba_ssm_peer import Reordered, scan_in_order
from measure import (
    cells_or_error,
    hardware,
    peak_bytes,
    print_table,
    rounds_argument,
    time_interleaved,
)
from scan_contenders import Contender, Shape, problem
from torch import Tensor

from mmseg_mamba.models.layers.deformable_mamba import FOUR_AXES
from mmseg_mamba.models.layers.mamba import FOUR_WAY
from mmseg_mamba.ops import scan_orders, selective_scan, selective_scan_fn
from mmseg_mamba.ops.scan.contract import visit

# The side of the map, the channels and the orders.
FOUR_WAYS = {
    **{f"HybridSeg {n + 1}": (256 >> n, 128 << n, FOUR_AXES) for n in range(4)},
    "HyMambaNet": (32, 1344, FOUR_WAY),
}
SINGLE = [Shape(1, 1, 14, 384), Shape(1, 64, 14, 384), Shape(1, 1, 128, 256), Shape(1, 8, 48, 1536)]


def _in_bfloat16(shape: Shape) -> list[Tensor]:
    return [each.bfloat16() if each.ndim == 4 else each for each in problem(shape, "cuda")]


def _first(tokens: Tensor) -> Tensor:
    return tokens.permute(1, 0, 3, 2)


def four_way(shape: Shape, names: tuple[str, ...]) -> dict[str, Contender]:
    """From the shared x to the sum of the directions. The peer's delta, B and C come in order."""
    x, delta, A, B, C, D, bias = inputs = _in_bfloat16(shape)
    order = scan_orders(names, shape.side, shape.side, "cuda")
    inverse = order.argsort(1)

    def peer(by_rows: bool, x: Tensor, *others: Tensor) -> Tensor:
        y = scan_in_order(Reordered.apply(x, order, inverse, by_rows), *others)
        return Reordered.apply(y, inverse, order, by_rows).sum(1).mT

    delta, B, C = (_first(visit(tokens, order, 4)) for tokens in (delta, B, C))
    theirs = _first(x), delta, A.flatten(0, 1), B, C, D.flatten(), bias.flatten()
    return {"ours": Contender(lambda *t: selective_scan(*t, order)[0].sum(0), *inputs)} | {
        f"peer {by_rows}": Contender(partial(peer, by_rows), *theirs) for by_rows in (False, True)
    }


def single(shape: Shape) -> dict[str, Contender]:
    inputs = [each[0].mT if each.ndim == 4 else each[0] for each in _in_bfloat16(shape)]
    functions = {"ours": selective_scan_fn, "peer": selective_scan_interface.selective_scan_fn}
    return {
        name: Contender(lambda *t, scan=scan: scan(*t[:-1], None, t[-1], True), *inputs)
        for name, scan in functions.items()
    }


def _replayed(call: Callable[[], object]) -> Callable[[], object]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return graph.replay


def compare(field: Mapping[str, Contender], rounds: int) -> list[str]:
    expected = field["ours"].forward().float()
    for contender in field.values():
        assert (contender.forward() - expected).norm() < 0.01 * expected.norm()
    calls = {name: contender.with_backward for name, contender in field.items()}
    cells = []
    for prepare in lambda call: call, _replayed:
        prepared = {name: prepare(call) for name, call in calls.items()}
        ours, *peers = time_interleaved(prepared, "cuda", rounds).values()
        cells += [f"{ours}, {min(peers)}", f"{min(peers).median / ours.median:.1f}"]
    ours_mb, *peers_mb = (peak_bytes(call, "cuda") / 1e6 for call in calls.values())
    return [*cells, f"{ours_mb:.0f}, {min(peers_mb):.0f}"]


def rows(rounds: int) -> Iterator[list[str]]:
    work = [
        (name, Shape(4, batch, side, channels), partial(four_way, names=orders))
        for name, (side, channels, orders) in FOUR_WAYS.items()
        for batch in (1, 16)
    ] + [("`selective_scan_fn`", shape, single) for shape in SINGLE]
    for name, shape, field in work:
        yield [name, str(shape), *cells_or_error(lambda: compare(field(shape), rounds))]  # noqa: B023


def main() -> None:
    rounds = rounds_argument(__doc__, 3)
    header = ["Work", "Shape", "ms: ours, peer", "Times as fast", "The same as a CUDA graph"]
    header += ["Times as fast", "Peak MB: ours, peer"]
    print_table(hardware("cuda"), header, rows(rounds))


if __name__ == "__main__":
    main()

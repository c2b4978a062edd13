"""Whether one network's scores on the same images differ from another's by more than chance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats


class SignedRanks(NamedTuple):
    higher: int  # images on which the first network scores higher
    lower: int
    tied: int
    mean_difference: float
    statistic: float  # W: the smaller of the two sums of ranks
    p: float
    first_leads: bool  # by the ranks, which may disagree with the mean


def signed_rank_test(first: np.ndarray, second: np.ndarray) -> SignedRanks:
    """Wilcoxon's two-sided test, without the pairs that hold a NaN. Ties are not ranked."""
    # Rounded as SciPy advises, so that equal differences get equal ranks.
    differences = np.round(first - second, 9)
    differences = differences[~np.isnan(differences)]
    unequal = differences[differences != 0]
    if not unequal.size:  # where SciPy has no p
        return SignedRanks(0, 0, differences.size, 0.0, 0.0, 1.0, False)
    result = stats.wilcoxon(unequal)
    return SignedRanks(
        higher=int((unequal > 0).sum()),
        lower=int((unequal < 0).sum()),
        tied=differences.size - unequal.size,
        mean_difference=float(differences.mean()),
        statistic=float(result.statistic),
        p=float(result.pvalue),
        first_leads=bool(stats.rankdata(np.abs(unequal)) @ np.sign(unequal) > 0),
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values, corrected for there being several, by Holm's step-down method."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return corrected.clip(max=1).tolist()

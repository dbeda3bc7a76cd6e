"""Whole numbers of samples, and whole groups, as near to given shares as they can be."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from arrayfeed.schema import Values

_EXHAUSTIVE_CELLS = 4_000_000
_SWAP_CANDIDATES = 400
_MAX_SWAPS = 200


def apportion(total: int, shares: Sequence[float]) -> Values:
    """Counts by largest remainder, from the shares as written: 0.29 of 100 is exactly 29."""
    exact = [Fraction(share).limit_denominator(10**9) for share in shares]
    quotas = [total * share / sum(exact) for share in exact]
    counts = np.array([int(quota) for quota in quotas], np.int64)
    by_remainder = sorted(range(len(quotas)), key=lambda n: int(quotas[n]) - quotas[n])
    counts[by_remainder[: total - counts.sum()]] += 1
    return counts


def apportion_classes(sizes: Values, shares: Sequence[float]) -> Values:
    """For each class and split a count within one of its quota, with the totals of `apportion`."""
    if len(sizes) == 1:
        return apportion(int(sizes[0]), shares)[np.newaxis]
    quotas = np.outer(sizes, np.divide(shares, sum(shares)))
    counts = np.floor(quotas + 1e-9).astype(np.int64)
    owed = apportion(int(sizes.sum()), shares) - counts.sum(axis=0)
    left = sizes - counts.sum(axis=1)
    for row in np.argsort(-left, kind="stable"):
        # Serving the splits that are owed most is what lets every total come out.
        remainders = quotas[row] - counts[row]
        chosen = np.lexsort((-remainders, -owed, (remainders < 1e-9) | (owed <= 0)))[: left[row]]
        counts[row, chosen] += 1
        owed[chosen] -= 1
    result: Values = counts
    return result


def top_up(held: Values, sizes: Values, shares: Sequence[float]) -> Values:
    """`apportion_classes` for splits that have `held` samples of each class already.

    Each class comes as near to its shares as the new samples allow, and so do the totals.
    """
    counts = np.floor(_filled(held, sizes, shares) + 1e-9).astype(np.int64)
    lacking = np.round(np.outer(held.sum(axis=1) + sizes, shares) - held - counts, 9)
    owed, left = lacking.sum(axis=0), sizes - counts.sum(axis=1)
    for row in np.argsort(-left, kind="stable"):
        # The totals decide only among splits that the class lacks equally many whole samples in.
        urgency = np.floor(lacking[row]) - (lacking[row] == 0)
        chosen = np.lexsort((-lacking[row], -np.round(owed, 6), -urgency))[: left[row]]
        counts[row, chosen] += 1
        owed[chosen] -= 1
    result: Values = counts
    return result


def _filled(held: Values, sizes: Values, shares: Sequence[float]) -> Values:
    """As water would: the splits that are furthest below their share get all, and end level."""
    open_ = np.ones(held.shape, bool)
    for _ in shares:
        level = (sizes + (held * open_).sum(axis=1)) / (open_ @ np.array(shares))
        quotas: Values = (np.outer(level, shares) - held) * open_
        if not (full := quotas < -1e-9).any():
            break
        open_ &= ~full
    return np.maximum(quotas, 0)


def with_rest(counts: list[int], total: int) -> list[float]:
    """`counts` as shares of `total`, with a last one for what they leave."""
    return [*counts, total - sum(counts)] if total > sum(counts) else [*counts]


def by_main_class(groups: Sequence[Counter[Any]], shares: Sequence[float]) -> Values:
    """The split of each group, if those of each main class are shared out by their number."""
    classes = dict.fromkeys(label for group in groups for label in group)
    column = {label: number for number, label in enumerate(classes)}
    main = np.array([column[group.most_common(1)[0][0]] for group in groups])
    counts = apportion_classes(np.bincount(main), shares)
    chosen = np.empty(len(main), np.int64)
    splits = np.tile(np.arange(len(shares)), len(counts))
    chosen[np.argsort(main, kind="stable")] = np.repeat(splits, counts.reshape(-1))
    return chosen


def balance(sizes: Values, shares: Sequence[float], held: "Values | None" = None) -> Values:
    """The split of each group, given its samples per class. Earlier groups win ties.

    A few groups are tried in every arrangement. More are dealt out and then improved by swaps.
    Each split gets one at least, unless the splits have `held` samples of each class already.
    """
    every = np.r_[sizes, np.zeros((len(shares), sizes.shape[1])) if held is None else held]
    # Each class counts by its own size, and the total as much as all of them together.
    scaled = np.c_[every / every.sum(axis=0), every.sum(axis=1) / every.sum()]
    scaled[:, -1] *= np.sqrt(sizes.shape[1])
    weights, start = scaled[: len(sizes)], scaled[len(sizes) :]
    wanted, fills = np.outer(shares, weights.sum(axis=0) + start.sum(axis=0)), held is None
    if len(sizes) < 64 and len(shares) ** len(sizes) * wanted.size <= _EXHAUSTIVE_CELLS:
        return _best_of_all(weights, wanted - start, fills)
    splits = _deal(weights, wanted, start)
    if fills:
        _fill_empty(splits, weights, len(shares))
    return _improve(splits, weights, wanted - start, fills)


def _best_of_all(weights: Values, wanted: Values, fills: bool) -> Values:
    splits, groups = len(wanted), len(weights)
    choices = np.indices((splits,) * groups, np.int8).reshape(groups, -1).T
    cost = np.zeros(len(choices))
    for split in range(splits):
        inside = choices == split
        cost += np.square(inside @ weights - wanted[split]).sum(axis=1)
        cost[~inside.any(axis=1) & fills] = np.inf
    best: Values = choices[np.round(cost, 12).argmin()].astype(np.int64)
    return best


def _deal(weights: Values, wanted: Values, start: Values) -> Values:
    """Each group goes to the split that is furthest behind in what the group holds."""
    behind = 1 - start / wanted
    splits = np.empty(len(weights), np.int64)
    for group, weight in enumerate(weights):
        share = weight / wanted
        splits[group] = split = ((behind - share / 2) @ weight).argmax()
        behind[split] -= share[split]
    return splits


def _fill_empty(splits: Values, weights: Values, count: int) -> None:
    for split in range(count):
        if not (splits == split).any():
            spare = np.flatnonzero(np.bincount(splits)[splits] > 1)
            splits[spare[weights[spare, -1].argmin()]] = split


def _improve(splits: Values, weights: Values, wanted: Values, fills: bool) -> Values:
    """Make the best move or swap of groups for as long as one helps."""
    excess = (
        np.array([weights[splits == split].sum(axis=0) for split in range(len(wanted))]) - wanted
    )
    some = np.unique(np.linspace(0, len(weights) - 1, _SWAP_CANDIDATES).astype(np.int64))
    # A move is a swap with an empty group, and each split has one of those.
    choices = np.r_[splits[some], np.arange(len(wanted))]
    items = np.r_[weights[some], np.zeros_like(wanted)]
    norms = np.square(items).sum(axis=1)
    distances = norms[:, None] + norms - 2 * items @ items.T
    for _ in range(_MAX_SWAPS):
        pull = (items @ excess.T)[:, choices]
        change = distances + pull + pull.T - np.diag(pull)[:, None] - np.diag(pull)
        change[choices[:, None] == choices] = 0
        alone = np.bincount(splits, minlength=len(wanted))[choices] == 1
        change[alone & fills, len(some) :] = 0
        a, b = divmod(int(np.round(change[: len(some)], 18).argmin()), len(choices))
        if change[a, b] > -1e-16:
            break
        excess[choices[a]] += items[b] - items[a]
        excess[choices[b]] += items[a] - items[b]
        if b < len(some):
            choices[a], choices[b] = choices[b], choices[a]
        else:
            choices[a] = choices[b]
        splits[some] = choices[: len(some)]
    return splits

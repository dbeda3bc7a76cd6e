"""Whether samples are near copies of their neighbours, as the slices of a volume are.

Samples that are only sorted by class are like their neighbours too, but no more than they are like
others of their class. So a seeded draw of samples is compared with two kinds of others that have
their labels: those some way off in the same file, and the most alike in other files.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from arrayfeed import seeded
from arrayfeed.config.model import Config
from arrayfeed.config.spelling import names_a_subject
from arrayfeed.samples.store import unstack
from arrayfeed.samples.table import BATCH_BYTES, Table
from arrayfeed.schema import Values

Among = Callable[[Values], Values]
"""From ascending positions to whether each is among the samples that are to be divided."""

_FEWEST_DRAWN, _MOST_DRAWN, _DRAWN_BYTES = 16, 128, 32 * 2**20
_CANDIDATES, _SEARCHED = 2**14, 512
"""`where` may keep few samples, so this many are tried, and this many to each side of one."""
_FAR = 32
"""How many samples away the comparison within a file lies, if the file is long enough."""
_VALUES_COMPARED = 512
_NEARER = 0.5
"""A neighbour is a near copy if its squared distance is below this share of the others'."""

_SELF, _NEXT, _AWAY = 0, slice(1, 3), slice(3, 5)


class _Drawn(NamedTuple):
    """A row for each drawn sample: itself, its two neighbours, and two that lie further away."""

    values: Values
    """Some numbers of each."""
    classes: Values
    """A number for the labels of each."""
    files: Values
    """One for each row."""


def feature_like_its_neighbours(config: Config, table: Table, among: Among) -> str | None:
    """Its name in words. Single numbers count only if there are no arrays, and then together."""
    cut = {name: table.raw[name] for name, feature in config.features.items() if feature.is_cut}
    numbers = [name for name, kind in cut.items() if not kind.is_text]
    if not numbers or np.diff(table.first_indexes).max() < 2:
        return None
    sample_bytes = max(1, int(table.sample_bytes(cut).max()))
    wanted = int(np.clip(_DRAWN_BYTES // (5 * sample_bytes), _FEWEST_DRAWN, _MOST_DRAWN))
    if not len(rows := _draw(table, among, wanted)):
        return None
    values = _read(table, rows, list(cut), max(1, BATCH_BYTES // sample_bytes))
    labels = [name for name in cut if _is_label(name, values[name], config)]
    classes = _numbered([values[name] for name in labels], rows.shape)
    files, compared = table.locate(rows[:, _SELF])[0], [n for n in numbers if n not in labels]
    arrays = [[name] for name in compared if not cut[name].is_scalar]
    for names in arrays or filter(None, [compared]):
        joined = np.concatenate([values[name] for name in names], axis=-1)
        if _are_near_copies(_Drawn(joined, classes, files)):
            return " and ".join(map(repr, names[:3]))
    return None


def rows_are_near_copies(rows: Values, classes: "Values | None") -> bool:
    """The same judgement for one array in memory, and the class of each of its rows."""
    every = np.arange(len(rows))
    drawn = [_around(every, row) for row in every[:: 1 + len(rows) // _MOST_DRAWN]]
    if len(rows) < 2 or (classes is not None and len(classes) < len(rows)):
        return False
    values = np.array([[_some_values(rows[n, ...]) for n in row] for row in drawn])
    labels = (0 * every if classes is None else classes)[np.array(drawn)]
    return _are_near_copies(_Drawn(values, labels, np.zeros(len(drawn))))


def _around(kept: Values, drawn: int) -> Values:
    """A row of a draw, for the sample at `drawn` among consecutive ones. A lone one has none."""
    far, last = min(_FAR, max(2, len(kept) // 3)), len(kept) - 1
    steps = np.array([0, -1, 1, -far, far])
    is_inside = (drawn + steps >= 0) & (drawn + steps <= last)
    row: Values = kept[np.clip(drawn + np.where(is_inside, steps, -steps), 0, last)]
    row[_AWAY] = np.where(row[_AWAY] == row[_SELF], row[_NEXT], row[_AWAY])
    return row if last else row[:0]


def _draw(table: Table, among: Among, wanted: int) -> Values:
    """The same for every seed, so that the seed does not decide what kind of split is chosen."""
    count, key = min(len(table), _CANDIDATES), seeded.key("neighbours")
    tried = seeded.permute(np.arange(count), np.full(count, len(table)), np.full(count, key, "u8"))
    tried.sort()
    tried = tried[among(tried)]
    drawn = np.sort(tried[seeded.shuffled(tried, key)[:wanted]])
    bounds, files = table.samples_before(table.first_indexes), table.locate(drawn)[0]
    starts = np.maximum(drawn - _SEARCHED, bounds[files])
    stops = np.minimum(drawn + _SEARCHED + 1, bounds[files + 1])
    nearby = np.unique(np.concatenate([drawn, *map(np.arange, starts, stops)]))
    nearby, rows = nearby[among(nearby)], []
    for position, start, stop in zip(drawn, starts, stops, strict=True):
        kept = nearby[slice(*np.searchsorted(nearby, [start, stop]))]
        rows.append(_around(kept, int(np.searchsorted(kept, position))))
    return np.array([row for row in rows if len(row)])


def _read(table: Table, rows: Values, names: list[str], at_once: int) -> dict[str, Values]:
    positions, inverse = np.unique(rows, return_inverse=True)
    found: dict[str, list[Values]] = {name: [] for name in names}
    for start in range(0, len(positions), at_once):
        for name, samples in table.read(positions[start : start + at_once], names).items():
            found[name] += (_some_values(one, table.raw[name].varies) for one in unstack(samples))
    return {
        name: np.stack(measured)[inverse.reshape(rows.shape)] for name, measured in found.items()
    }


def _some_values(sample: Values, varies: bool = False) -> Values:
    """Equally many for all samples of a feature, from the same relative places."""
    if sample.size > _VALUES_COMPARED or varies:
        shares = seeded.uniform(np.arange(_VALUES_COMPARED), seeded.key("values"))
        places = (shares * sample.size).astype(np.int64)
        sample = sample.flat[places] if sample.size else np.zeros(len(places), sample.dtype)
    values = sample.ravel()
    if values.dtype.kind == "c":
        values = np.concatenate([values.real, values.imag])
    return values if values.dtype == object else values.astype(np.float64)


def _is_label(name: str, values: Values, config: Config) -> bool:
    """Whether samples may be sorted by it: it is declared, is one-hot, or has repeated values."""
    steps = {step.name for step in config.features[name].steps}
    if names_a_subject(name):
        return False
    if steps & {"vocabulary", "one_hot", "argmax"} or name in config.split.label_features:
        return True
    if values.shape[-1] > 1:
        return values.dtype != object and bool(((values != 0).sum(axis=-1) <= 1).all())
    is_whole = values.dtype == object or bool((values == np.rint(values)).all())
    return is_whole and (values[:, _NEXT] == values[:, :1]).any(axis=1).mean() > 0.5


def _numbered(labels: Sequence[Values], shape: tuple[int, ...]) -> Values:
    numbers: dict[str, int] = {}
    texts = (str([label[at].tolist() for label in labels]) for at in np.ndindex(shape))
    return np.array([numbers.setdefault(text, len(numbers)) for text in texts]).reshape(shape)


def _are_near_copies(draw: _Drawn) -> bool:
    """Whether clearly more than half of the samples are much nearer to a neighbour."""
    values = _standardized(draw.values)
    if values.shape[-1] < 2:  # One number alone may just be sorted.
        return False
    nearest = _distances(values[:, :1], values[:, _NEXT]).min(axis=1)
    for others in _others(values, draw):
        is_known = np.isfinite(others)
        if count := int(is_known.sum()):
            share = (nearest < _NEARER * others)[is_known].mean()
            if share > 0.5 + 1.5 / count**0.5:  # Chance exceeds a half by this once in 700 draws.
                return True
    return False


def _others(values: Values, draw: _Drawn) -> Iterator[Values]:
    """For each kind of comparison, the distance to the most alike. It is infinite without one."""
    drawn, classes = values[:, _SELF], draw.classes[:, _SELF]
    is_alike = draw.classes[:, _AWAY] == classes[:, np.newaxis]
    yield np.where(is_alike, _distances(values[:, :1], values[:, _AWAY]), np.inf).min(axis=1)
    is_alike = (classes[:, np.newaxis] == classes) & (draw.files[:, np.newaxis] != draw.files)
    apart = np.array([_distances(one, drawn) for one in drawn])
    yield np.where(is_alike, apart, np.inf).min(axis=1)


def _standardized(values: Values) -> Values:
    """Each value on a scale of its own, without those that are constant, count or are sorted."""
    with np.errstate(all="ignore"):
        values = np.where(np.isfinite(values), values, 0)
        steps = abs(values[:, _NEXT] - values[:, :1]).min(axis=1)
        usual = np.median(steps, axis=0)
        counts = (usual > 0) & (np.isclose(steps, usual, 1e-3, 0).mean(axis=0) > 0.9)
        changes = np.diff(values[:, _SELF], axis=0)
        is_sorted = (changes > 0).all(axis=0) | (changes < 0).all(axis=0)
        # A few outliers, such as -9999 for a missing value, would outweigh all the rest.
        low, high = np.quantile(values, [0.05, 0.95], axis=(0, 1))
        values = np.where(low < high, np.clip(values, low, high), values)
        spread = values.std(axis=(0, 1))
        kept = (spread > 0) & np.isfinite(spread) & ~counts & ~is_sorted
        return np.asarray(values[..., kept] / spread[kept])


def _distances(one: Values, others: Values) -> Values:
    return np.asarray(np.square(others - one).sum(axis=-1))

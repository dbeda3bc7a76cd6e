"""Random combinations of `time`, `recordings`, windows, events, borders, context and folds.

The reference is plain NumPy. Each place holds its own id, time and recording, so a sample tells
what it was cut from.
"""

import itertools
import os
from collections import defaultdict

import h5py
import numpy as np
import pytest

from arrayfeed import ArrayfeedError
from arrayfeed.inputs import vectors
from arrayfeed.samples import table
from arrayfeed.sources import base
from arrayfeed.splits.rules import borders
from tests.support import build, everything

CASES = int(os.environ.get("ARRAYFEED_CUTS", "120"))
SEEDS = [pytest.param(n, marks=[pytest.mark.slow] * (n >= 30)) for n in range(CASES)]
ID, TIME, RECORDING, PLACE = range(4)
SHARES = {"train": 0.6, "test": 0.4}
THREE = {"train": 0.5, "dev": 0.25, "test": 0.25}
SPLITS = [
    {"fractions": SHARES},
    {"fractions": THREE},
    {"fractions": THREE, "method": "ordered"},
    {"fractions": SHARES, "within": "recording"},
    {"fractions": SHARES, "within": "file"},
    {"fractions": SHARES, "group_by": "recording"},
    {"fractions": SHARES, "group_by": "kind"},
    {"counts": {"train": 6, "test": 3}, "method": "ordered"},
    {"until": {"train": 9, "test": "end"}},
    {"until": {"train": 8, "dev": 13, "test": 19}},
    {"until": {"train": "30", "test": "end"}},
]


class Case:
    """Writes the files, and lists each sample's file, recording, start, values and mark."""

    def __init__(self, rng, folder):
        self.rng, self.samples = rng, []
        self._ids, self._recordings = itertools.count(1), itertools.count()
        self.cut_by = self.pick("ends", "by", "gaps")
        self.has_time = self.cut_by == "gaps" or self.pick(True, False)
        self.kind, self.stations = self.pick("none", "grid", "grid", "events"), self.pick(0, 0, 2)
        self.size, self.stride = rng.integers(1, 5, 2).tolist() if self.kind != "none" else (1, 1)
        self.pad = self.pick(None, None, "edge") if self.kind != "none" else None
        self.offset, self.suffix = self.pick(-1, 0, 1), self.pick("npz", "h5")
        for file in range(self.pick(1, 2, 3)):
            self._write(folder / f"{file}.{self.suffix}", file)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def _write(self, path, file):
        rng, count = self.rng, self.pick(1, 2, 4)
        lengths = rng.integers(8, 26, count)
        if count > 1 and self.kind != "events":
            lengths[rng.integers(count)] = self.pick(1, 2, 12)
        firsts, parts = np.cumsum(lengths) - lengths, np.repeat(np.arange(count), lengths)
        times = np.arange(len(parts)) + 3 * parts * (self.cut_by == "gaps") + self.pick(0, 7, 20)
        x, onsets, marks, kinds = [], [], [], []
        for station in range(self.stations or 1):
            numbers = np.fromiter(self._recordings, int, count)
            ids = np.fromiter(self._ids, int, len(parts))
            x.append(np.c_[ids, times, numbers[parts], np.arange(len(parts)) - firsts[parts]])
            kinds += [part % 3 for part in range(count)]
            places = self._places(lengths)
            onsets.append([firsts[part] + start - self.offset for part, start in places])
            for part, start in places:
                own = np.clip(np.arange(start, start + self.size), 0, lengths[part] - 1)
                marks.append(int(rng.integers(4)))
                values = x[-1][firsts[part] + own]
                self.samples.append((file, station * count + part, start, values, marks[-1]))
        arrays = {"x": np.array(x) if self.stations else x[0], "t": times, "by": parts % 3}
        arrays |= {"ends": np.cumsum(lengths), "mark": marks, "kind": kinds, "at": onsets}
        if self.suffix == "npz":
            np.savez(path, **arrays)
            return
        with h5py.File(path, "w") as opened:
            for name, values in arrays.items():
                opened.create_dataset(name, data=values, compression="gzip", chunks=True)

    def _places(self, lengths):
        """Each sample's part of the array, and its start in that."""
        if self.kind == "events":
            parts = self.rng.integers(len(lengths), size=14).tolist()
            low, room = (
                (self.offset, self.offset) if self.pad else (max(0, self.offset), -self.size)
            )
            return [(part, int(self.rng.integers(low, lengths[part] + room))) for part in parts]
        shift, needed = (self.size // 2, 1) if self.pad else (0, self.size)
        places = []
        for part, length in enumerate(lengths):
            starts = [start - shift for start in range(0, length - needed + 1, self.stride)]
            if self.pad and self.stride <= self.size and starts[-1] + self.size < length:
                starts.append(starts[-1] + self.stride)
            places += [(part, start) for start in starts]
        return places

    def keys(self):
        window = {"size": self.size, "pad": self.pad}
        windows = {
            "none": None,
            "grid": window | {"stride": self.stride},
            "events": window | {"at": {"path": "at", "base": 0}, "offset": self.offset},
        }
        features = {
            "x": {"path": "x", "sample_axis": [0, 1] if self.stations else 0},
            "kind": {"path": "kind", "sample_axis": 0, "each": "recording"},
            "mark": {"path": "mark", "sample_axis": 0},
        }
        if self.cut_by == "by":
            features["kind"] = {"path": "by", "each": "recording"}
        if self.kind != "none":
            features["mark"]["each"] = "window"
        return {
            "input": f"*.{self.suffix}",
            "features": features,
            "window": windows[self.kind],
            "time": "t" if self.has_time else None,
            "recordings": None if self.cut_by == "gaps" else {self.cut_by: self.cut_by},
        }


@pytest.fixture(autouse=True)
def _small_pieces(small_tasks, set_constant):
    """So that these small files are cut, and their borders searched for, as large ones are."""
    set_constant(base, "SLAB_BYTES", 200)
    set_constant(table, "_AT_ONCE", 37)
    set_constant(vectors, "_AT_ONCE", 11)
    set_constant(borders, "_BINS_IN_ALL", 1)


def assert_apart(parts, column, context=0):
    """No value of a column is in two of the lists of samples, but in a later one's context."""
    seen = set()
    for samples in parts:
        assert not seen & {value for x in samples for value in x[context:, column]}
        seen |= {value for x in samples for value in x[:, column]}


def assert_kept_apart(parts, method, context=0):
    assert_apart(parts, ID, context)
    if ", by " in method:
        assert_apart(parts, RECORDING)
    elif ("in time" in method or "stated times" in method) and "within" not in method:
        for earlier, later in itertools.pairwise(parts):
            assert max(x[-1, TIME] for x in earlier) < min(x[context, TIME] for x in later)


def expected_split(until, x, context):
    column = TIME if isinstance(until["train"], str) else PLACE
    ends = [np.inf if end == "end" else float(end) for end in until.values()]
    first, last = np.searchsorted(ends, x[[context, -1], column], "right")
    return list(until)[last] if first == last < len(ends) else None


@pytest.mark.parametrize("seed", SEEDS)
def test_no_value_time_or_recording_is_in_two_splits_or_folds(tmp_path, seed):
    case = Case(np.random.default_rng(seed), tmp_path)
    split, context = dict(case.pick(*SPLITS[: None if case.has_time else -1])), 0
    if "group_by" not in split and split.keys() != {"fractions"} and case.pick(True, False):
        split["context"] = context = int(case.rng.integers(case.size))
    split["folds"], where = case.pick(None, None, 2), case.pick({}, {}, {"mark": {"min": 1}})
    try:
        data = build(tmp_path, **case.keys(), split=split, where=where, shard_mb=0.01)
    except ArrayfeedError as error:
        too_little = (
            "would be empty",
            "too few",
            "would have no sample",
            "does not suit",
            "asks for",
        )
        assert any(cause in str(error) for cause in too_little), error
        return
    found, parts, stored = everything(data), defaultdict(list), {}
    for row, index in enumerate(map(int, found["_index"])):
        file, recording, start, x, mark = case.samples[index]
        np.testing.assert_array_equal(found["x"][row].reshape(x.shape), x)
        origin = data.origin(index)
        assert os.path.basename(origin.file) == f"{file}.{case.suffix}"
        assert (origin.recording, origin.start, found["mark"][row]) == (recording, start, mark)
        parts[found["_split"][row]].append(x)
        stored[index] = found["_split"][row]
    method = data.manifest.split_method
    assert_kept_apart([parts[name] for name in data.counts], method, context)
    if split.get("group_by") == "kind":
        assert len(set(zip(map(int, found["kind"]), found["_split"], strict=True))) == len(
            {*map(int, found["kind"])}
        )
    wanted = {n: own[3] for n, own in enumerate(case.samples) if own[4] >= 1 or not where}
    if "until" in split:
        expected = {n: expected_split(split["until"], x, context) for n, x in wanted.items()}
        assert stored == {n: name for n, name in expected.items() if name}
    elif "fractions" in split:
        missing = len(wanted) - len(stored)
        assert stored.keys() <= wanted.keys() and (f"; {missing} window" in method) == bool(missing)
    if split["folds"]:
        vals = [data.fold(k).arrays("val", with_index=True)[:]["_index"] for k in range(2)]
        folds = [[case.samples[index][3] for index in val] for val in vals]
        assert_kept_apart(folds, data.manifest.fold_method)

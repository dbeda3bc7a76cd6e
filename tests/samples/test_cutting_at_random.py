"""Random combinations of axes, windows, events, padding, `each`, `where` and splits.

The reference is plain NumPy: pad a recording, and slice it. Every value of the input is distinct,
so a value that turns up in two splits is a leak.
"""

import itertools
import os
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass

import h5py
import hdf5storage
import numpy as np
import pytest
from scipy.io import savemat

from arrayfeed import ArrayfeedError
from arrayfeed.dataset.read import cutting
from arrayfeed.samples import stretches
from arrayfeed.sources import base
from arrayfeed.splits import overlap
from arrayfeed.stages import fit_plans
from tests.support import assert_same_bits, build, cells, everything, parsed_records

CASES = int(os.environ.get("ARRAYFEED_CUTS", "120"))
SEEDS = [pytest.param(n, marks=[pytest.mark.slow] * (n >= 30)) for n in range(CASES)]
MODES = {None: "constant", "zero": "constant", "reflect": "reflect", "edge": "edge"}
SHARES = {"train": 0.6, "test": 0.4}
SPLITS = [
    {"fractions": {"train": 1}},
    {"fractions": SHARES},
    {"fractions": {"train": 0.5, "val": 0.25, "test": 0.25}},
    {"fractions": SHARES, "method": "ordered"},
    {"fractions": SHARES, "method": "ordered", "within": "recording"},
    {"fractions": SHARES, "method": "ordered", "within": "file"},
    {"fractions": SHARES, "group_by": "recording"},
    {"fractions": SHARES, "allow_overlap": True},
    {"counts": {"train": 3, "test": 2}},
    {"counts": {"train": 1, "test": 1}, "group_by": "recording"},
]


@dataclass
class Sample:
    file: int
    recording: int
    start: tuple
    x: np.ndarray
    rating: int
    mark: int


def centred(length, size, stride):
    starts = [at - size // 2 for at in range(0, length, stride)]
    return starts + [starts[-1] + stride] * (stride <= size and starts[-1] + size < length)


class Case:
    """Writes the files, and lists the samples that they should give."""

    def __init__(self, rng, folder):
        self.rng, self.samples, self._values = rng, [], itertools.count(1)
        self.recordings = {}
        self.rank, self.outer, self.inner = (
            self.pick(1, 1, 2),
            self.pick(0, 0, 1, 2),
            self.pick(0, 1),
        )
        self.kind = self.pick("none", "grid", "grid", "events")
        self.rank = 1 if self.kind == "none" else self.rank
        self.size, self.stride = rng.integers(1, 6, (2, self.rank)).tolist()
        self.offset, self.base = rng.integers(-4, 3, self.rank).tolist(), self.pick(0, 1)
        self.pad = self.pick(None, None, "zero", "reflect", "edge") if self.kind != "none" else None
        self.format = self.pick("npz", "fortran.npz", "h5", "gzip.h5", "mat", "73.mat")
        self.in_cells = self.format.endswith(("mat", "h5")) and self.pick(True, False)
        self.inner += self.format.endswith("mat") and self.rank + self.outer + self.inner < 2
        self.order = rng.permutation(self.outer + self.rank + self.inner).tolist()
        for file in range(self.pick(1, 2, 3)):
            self._recordings = itertools.count()
            parts = [self._array(file) for _ in range(self.pick(1, 2, 4) if self.in_cells else 1)]
            self._save(folder / f"{file}.{self.format}", parts)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def _array(self, file):
        """Made with the sample axes first, and then transposed."""
        rng, events = self.rng, self.pick(1, 2, 4)
        outer = rng.integers(2, 4, self.outer).tolist()
        least = 10 if self.kind == "events" and not self.pad else 2
        lengths = rng.integers(least, 26 if self.rank == 1 else 12, self.rank).tolist()
        shape = (*outer, *lengths, *[2] * self.inner)
        x = np.fromiter(self._values, np.int32, np.prod(shape)).reshape(shape)
        ratings, marks, onsets = [], [], []
        for index in np.ndindex(*outer):
            recording, rating = next(self._recordings), int(rng.integers(100))
            self.recordings[file, recording] = x[index]
            places = [self._event(lengths) for _ in range(events * (self.kind == "events"))]
            for start in self._starts(lengths, places):
                marks.append(int(rng.integers(4)))
                window = self._window(x[index], start)
                self.samples.append(Sample(file, recording, start, window, rating, marks[-1]))
            ratings.append(rating)
            onsets.append(np.add(places, self.base).reshape(-1, self.rank))
        onsets = np.array(onsets, float)
        return {
            "x": x.transpose(np.argsort(self.order)),
            "rating": np.array(ratings, np.int64).reshape(-1, 1),
            "mark": np.array(marks, np.int64).reshape(-1, 1),
            "onsets": onsets[..., 0] if self.rank == 1 else onsets,
        }

    def _event(self, lengths):
        if self.pad:
            return self.rng.integers(lengths)
        last = np.subtract(lengths, self.size) - self.offset
        return self.rng.integers(np.negative(self.offset), last + 1)

    def _starts(self, lengths, events):
        if self.kind == "events":
            return [tuple((event + self.offset).tolist()) for event in events]
        if self.kind == "none":
            return [(place,) for place in range(lengths[0])]
        return itertools.product(
            *(
                centred(n, size, step) if self.pad else range(0, n - size + 1, step)
                for n, size, step in zip(lengths, self.size, self.stride, strict=True)
            )
        )

    def _window(self, recording, start):
        if self.kind == "none":
            return recording[start]
        wide = np.pad(recording, [(9, 9)] * self.rank + [(0, 0)] * self.inner, MODES[self.pad])
        return wide[
            tuple(slice(9 + at, 9 + at + n) for at, n in zip(start, self.size, strict=True))
        ]

    def _save(self, path, parts):
        if self.format.endswith("npz"):
            order = "F" if "fortran" in self.format else "C"
            np.savez_compressed(
                path, **{k: np.asarray(v, order=order) for k, v in parts[0].items()}
            )
        elif self.format.endswith("h5"):
            with h5py.File(path, "w") as file:
                for (number, part), name in itertools.product(enumerate(parts), parts[0]):
                    chunks = (
                        (2,) * part[name].ndim if name == "x" and "gzip" in self.format else None
                    )
                    key = f"{number}/{name}" if self.in_cells else name
                    file.create_dataset(key, data=part[name], chunks=chunks)
        else:
            joined = {name: cells(*(part[name] for part in parts)) for name in parts[0]}
            save = hdf5storage.savemat if "73" in self.format else savemat
            save(str(path), joined if self.in_cells else parts[0])

    def keys(self):
        def path(name):
            many = f"/*/{name}" if self.format.endswith("h5") else f"{name}{{:}}"
            return many if self.in_cells else name

        def label(name, **keys):
            return {"path": path(name), "sample_axis": 0, "shape": [], **keys}

        axes = [self.pick(axis, axis - len(self.order)) for axis in self.order]
        window = {"size": self.size if self.rank > 1 else self.size[0], "pad": self.pad}
        if self.kind == "events":
            window |= {"at": {"path": path("onsets"), "base": self.base}, "offset": self.offset}
        features = {
            "x": {"path": path("x"), "sample_axis": axes[: self.outer + self.rank]},
            "rating": label("rating", each="recording"),
            "mark": label("mark", each=None if self.kind == "none" else "window"),
        }
        window = {"none": None, "grid": window | {"stride": self.stride}, "events": window}
        return {"features": features, "window": window[self.kind], "input": f"*.{self.format}"}


@pytest.fixture(autouse=True)
def _small_pieces(small_tasks, set_constant):
    """So that these small files are cut, and searched for overlaps, as large ones are."""
    set_constant(base, "SLAB_BYTES", 40)
    set_constant(stretches, "LEAST_BYTES", 1)
    set_constant(stretches, "_RECORD_BYTES", 8)
    set_constant(cutting, "_FEWEST_GROUPS", 4)
    set_constant(cutting, "_SIDE_BY_SIDE", 3)
    set_constant(fit_plans, "_PLACES_TASK_BYTES", 200)
    for name, value in (("_AT_ONCE", 40), ("_BLOCK", 7), ("_RIVALS_AT_ONCE", 5)):
        set_constant(overlap, name, value)


def owners_of(samples, splits):
    owners = defaultdict(set)
    for sample, split in zip(samples, splits, strict=True):
        for value in values_of(sample):
            owners[value].add(split)
    return owners


def values_of(sample):
    return set(sample.x.flat) - {0}


def check_other_stores(folder, keys, expected, case):
    keys = keys | {"shard_mb": case.pick(0.0002, 0.01), "shuffle": case.pick(True, False)}
    for store in ("raw", "recordings"):
        data = build(folder, output=store, store=store, **keys)
        found = everything(data)
        assert found.keys() == expected.keys()
        for name in found:
            assert_same_bits(found[name], expected[name])
    for split, count in data.counts.items():
        batch = data.arrays(split, with_index=True, with_origin=True)[:]
        assert keys["shuffle"] or (np.diff(batch["_index"]) > 0).all()
        samples = [case.samples[index] for index in batch["_index"]]
        assert [int(os.path.basename(path)[0]) for path in batch["_file"]] == [
            s.file for s in samples
        ]
        assert batch["_recording"].tolist() == [sample.recording for sample in samples]
        assert list(map(tuple, batch["_start"].reshape(count, -1))) == [s.start for s in samples]
        shuffled = [one["_index"] for one in data.batches(split, shuffle=True, with_index=True)]
        assert sorted(shuffled) == sorted(batch["_index"])
        if data.manifest.stretches:
            stored = [np.frombuffer(r["x"][0], np.int32) for r in parsed_records(data, split)]
            assert set(np.concatenate(stored)) - {0} == set().union(*map(values_of, samples))


def grid_or_events(seed, folder):
    for attempt in range(100):
        (inside := folder / str(attempt)).mkdir()
        case = Case(np.random.default_rng([seed, attempt]), inside)
        if case.kind != "none" and case.samples:
            break
    return case, inside


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_the_identity_through_predict_gives_back_the_input(tmp_path, seed):
    case, folder = grid_or_events(seed, tmp_path)
    keys = case.keys()
    keys["features"]["x"]["transpose"] = case.rng.permutation(case.rank + case.inner).tolist()
    data, kind = build(folder, **keys), case.pick(float, np.int32)
    results = data.predict(
        lambda x: x.astype(kind), folder / keys["input"], x="x", y="x", batch_size=7
    )
    by_recording = defaultdict(list)
    for sample in case.samples:
        by_recording[sample.file, sample.recording].append(sample)
    with warnings.catch_warnings(action="ignore"):  # About files that are too small.
        results = list(results)
    assert [(int(os.path.basename(r.file)[0]), r.recording) for r in results] == [*by_recording]
    for result, (key, samples) in zip(results, by_recording.items(), strict=True):
        whole = case.recordings[key]
        expected = np.full(whole.shape, np.nan)
        for sample in samples:
            ends = zip(sample.start, case.size, strict=True)
            box = tuple(slice(max(0, at), max(0, at + size)) for at, size in ends)
            expected[box] = whole[box]
        if case.kind == "grid" and case.pad and np.less_equal(case.stride, case.size).all():
            assert not np.isnan(expected).any()
        as_in_file = expected.transpose(np.argsort(case.order[case.outer :]))
        np.testing.assert_array_equal(result.values, as_in_file)
        assert list(map(tuple, result.starts.reshape(len(samples), -1))) == [
            s.start for s in samples
        ]


@pytest.mark.parametrize("seed", SEEDS[::8])
def test_constants_count_each_training_value_once(tmp_path, seed):
    case, folder = grid_or_events(seed, tmp_path)
    keys = case.keys() | {"split": {"fractions": SHARES, "allow_overlap": True}, "shard_mb": 0.001}
    keys["features"]["x"]["steps"] = [{"scale": 2}, "standardize"]
    data = build(folder, store=case.pick("transformed", "recordings"), **keys)
    train = [case.samples[index] for index in data.arrays("train", with_index=True)[:]["_index"]]
    values = 2 * np.array([*set().union(*map(values_of, train))], float)
    [fitted] = data.statistics["fitted"]["x"]
    if not (case.pad == "zero" and case.kind == "events"):  # A window may then be all padding.
        np.testing.assert_allclose([fitted["mean"], fitted["std"]], [values.mean(), values.std()])
    if data.manifest.stretches and np.prod(case.size) > 1 and case.pad != "zero":
        figures = data.statistics["splits"]["train"]["x"]["raw"]
        assert (figures["count"], figures["samples"]) == (len(values), len(train))
        np.testing.assert_allclose(figures["mean"], values.mean() / 2)


@pytest.mark.parametrize("seed", SEEDS)
def test_samples_are_those_of_numpy_and_no_value_is_in_two_splits(tmp_path, seed):
    case = Case(np.random.default_rng(seed), tmp_path)
    split, trial = case.pick(*SPLITS), case.pick(None, None, None, 0.6)
    where = case.pick({}, {}, {"mark": {"min": 1}}, {"rating": {"max": 70}})
    wanted = [
        index
        for index, sample in enumerate(case.samples)
        if (sample.mark >= 1 or "mark" not in where)
        and (sample.rating <= 70 or "rating" not in where)
    ]
    keys = {"split": split, "where": where, "shard_mb": 0.01, "options": {"sample": trial}}
    keys |= case.keys()
    try:
        data = build(tmp_path, **keys)
    except ArrayfeedError as error:
        too_little = ("would be empty", "too few", "no array", "keeps none", "`counts` asks")
        assert any(cause in str(error) for cause in too_little), error
        assert not wanted or split != SPLITS[0] or trial
        return
    found = everything(data)
    indexes, splits = list(map(int, found["_index"])), found["_split"]
    samples = [case.samples[index] for index in indexes]
    assert set(indexes) <= set(wanted)
    assert_same_bits(found["x"], [sample.x for sample in samples])
    assert found["rating"] == [sample.rating for sample in samples]
    assert found["mark"] == [sample.mark for sample in samples]
    for index, sample in zip(indexes, samples, strict=True):
        origin = data.origin(index)
        assert os.path.basename(origin.file).startswith(f"{sample.file}.")
        assert (origin.recording, tuple(np.ravel(origin.start))) == (sample.recording, sample.start)

    check_other_stores(tmp_path, keys, found, case)

    owners = owners_of(samples, splits)
    leaking = sum(any(len(owners[value]) > 1 for value in values_of(one)) for one in samples)
    remarks = [text for text in data.manifest.warnings if "`allow_overlap`" in text]
    if split.get("allow_overlap") and leaking and case.pad != "zero":
        assert f" {100 * leaking / len(samples):.3g}% " in remarks[0]
    assert split.get("allow_overlap") or not (leaking or remarks)
    recordings = [(sample.file, sample.recording) for sample in samples]
    if "by recording" in data.manifest.split_method:
        assert len(set(zip(recordings, splits, strict=True))) == len(set(recordings))
    if trial:
        return
    if "counts" in split:
        units = zip(recordings if "group_by" in split else indexes, splits, strict=True)
        short = any("`counts` asks" in text for text in data.manifest.warnings)
        assert (Counter(name for _, name in set(units)) == split["counts"]) != short
    elif "dropped" not in data.manifest.split_method:
        assert indexes == wanted
    else:  # What is missing touches another sample.
        users = Counter(value for index in wanted for value in values_of(case.samples[index]))
        for index in set(wanted) - set(indexes) if case.pad != "zero" else ():
            assert any(users[value] > 1 for value in values_of(case.samples[index]))

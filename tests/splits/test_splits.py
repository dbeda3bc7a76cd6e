"""Properties of the splits, on real files but without Beam: the tasks are called directly."""

import itertools
import tempfile
from collections import Counter, defaultdict
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from arrayfeed import ArrayfeedError, seeded
from arrayfeed.config.load import load_config
from arrayfeed.inputs.file_sets import list_file_sets
from arrayfeed.inputs.survey import survey
from arrayfeed.samples.assemble import assemble_table
from arrayfeed.samples.partition import Partition
from arrayfeed.samples.spans import choose_spans
from arrayfeed.splits.dealing import Dealer
from arrayfeed.splits.keys import DROPPED, Keys
from arrayfeed.splits.shares import apportion, apportion_classes, balance
from arrayfeed.stages.scan import ScanPlan
from arrayfeed.stages.select import SelectPlan
from arrayfeed.stages.work_folder import Checkpoint

ROW = np.dtype([("id", "i8"), ("label", "i8"), ("subject", "i8"), ("snr", "f4")])
FEATURES = {name: {"path": name} for name in ROW.names}
THREE = {"train": 0.6, "val": 0.2, "test": 0.2}

fractions = st.sampled_from(
    [{"train": 0.75, "test": 0.25}, THREE, {"a": 0.29, "b": 0.38, "c": 0.33}]
)
lengths = st.lists(st.integers(0, 120), min_size=1, max_size=14).filter(lambda n: sum(n) >= 60)
seeds = st.integers(0, 2**32)
quick = settings(max_examples=40)


def make_files(lengths, seed=0):
    rng, files, first = np.random.default_rng(seed), {}, 0
    for number, length in enumerate(lengths):
        rows = np.zeros(length, ROW)
        rows["id"], first = np.arange(first, first + length), first + length
        rows["label"] = np.sort(rng.choice(4, length, p=[0.5, 0.3, 0.15, 0.05]))
        rows["subject"], rows["snr"] = rng.integers(0, 9, length), rng.normal(size=length)
        files[f"{number}.npy"] = rows
    return files


def split_up(files, split, sample=None, **keys):
    """The raw samples and the split's name of each one that is kept."""
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in files.items():
            np.save(Path(folder, name), rows)
        fields = {"input": folder, "output": f"{folder}/out", "features": FEATURES, "split": split}
        config = load_config({**fields, "sample_axis": 0, **keys})
        catalog = survey(config, list_file_sets(config))
        spans, work = choose_spans(catalog, sample, config.seed), Checkpoint(f"{folder}/.work", "")
        decoded = ScanPlan(catalog, [spans]).run(0, work).result
        table = assemble_table(catalog, spans, decoded, config.features).table

        def select(selector, again=False):
            if not selector.reads_samples(table):
                return Keys.of(selector.tallies_by_file(table))
            partition = Partition.of(table, np.ones(len(table.spans)), 37)  # Many tasks.
            plan, own = (
                SelectPlan(selector, table, partition),
                Checkpoint(work.path(str(again)), ""),
            )
            return Keys.of(plan.run(task, own).result for task in range(plan.tasks))

        dealer = Dealer(config=config, table=table, select=select, time_role=None, timeline=None)
        assignment = dealer.deal().assignment
        positions = np.arange(len(table))
        splits = assignment.splits_of(positions)
        np.testing.assert_array_equal(assignment.splits_of(positions[3::7]), splits[3::7])
        kept = splits != DROPPED
        assert kept.sum() == assignment.kept
        return table.read(positions[kept], FEATURES), np.array(assignment.names)[splits[kept]]


def unless_empty(*arguments, **keys):
    try:
        return split_up(*arguments, **keys)
    except ArrayfeedError as error:
        assert any(cause in str(error) for cause in ("empty", "no array", "keeps none"))
        assume(False)


def largest_remainder(total, shares):
    quotas = {name: total * Fraction(str(share)) for name, share in shares.items()}
    counts = {name: int(quota) for name, quota in quotas.items()}
    for name in sorted(quotas, key=lambda n: -(quotas[n] % 1))[: total - sum(counts.values())]:
        counts[name] += 1
    return counts


@quick
@given(
    lengths, fractions, seeds, st.sampled_from(["exact", "ordered"]), st.booleans(), st.booleans()
)
def test_counts_are_exact_and_each_sample_is_in_one_split(n, shares, seed, method, where, stratify):
    files = make_files(n, seed)
    split = {"fractions": shares, "method": method, "stratify_by": "label" if stratify else None}
    raw, splits = split_up(files, split, seed=seed, where={"snr": {"min": -1}} if where else {})
    rows = np.concatenate(list(files.values()))
    np.testing.assert_array_equal(raw["id"], rows["id"][(rows["snr"] >= -1) | (not where)])
    assert Counter(splits) == largest_remainder(len(splits), shares)
    for label in set(raw["label"]) if stratify else [None]:
        own = splits[raw["label"] == label] if stratify else splits
        assert all(abs((own == name).sum() - len(own) * s) <= 1 for name, s in shares.items())
        if method == "ordered":
            assert own.tolist() == sorted(own, key=list(shares).index)


@quick
@given(lengths, fractions, seeds, st.sampled_from(["file", "subject"]), st.data())
def test_no_group_is_in_two_splits(n, shares, seed, group_by, data):
    options = data.draw(
        st.sampled_from([{}, {"method": "stable"}, {"method": "ordered"}, {"stratify_by": "label"}])
    )
    split = {"fractions": shares, "group_by": group_by, **options}
    raw, splits = unless_empty(make_files(n, seed), split, seed=seed)
    np.testing.assert_array_equal(raw["id"], np.arange(sum(n)))
    groups = raw["subject"] if group_by == "subject" else np.repeat(np.arange(len(n)), n)
    assert len(set(zip(groups, splits, strict=True))) == len(set(groups))
    assert set(splits) == set(shares)


@quick
@given(lengths, fractions, seeds, st.integers(1, 12), st.integers(1, 12), st.booleans(), st.data())
def test_no_value_is_in_windows_of_two_splits(n, shares, seed, size, stride, trial, data):
    options = data.draw(st.sampled_from([{}, {"method": "ordered"}, {"group_by": "file"}]))
    features = {**FEATURES, "snr": {"path": "snr", "take": {"axis": 0, "index": -1}}}
    raw, splits = unless_empty(
        make_files(n, seed),
        {"fractions": shares, **options},
        sample=0.7 if trial else None,
        window={"size": size, "stride": stride},
        where=data.draw(st.sampled_from([{}, {"snr": {"max": 0.5}}])),
        features=features,
    )
    file_of = np.repeat(np.arange(len(n)), n)
    owners = defaultdict(set)
    for window, split in zip(raw["id"], splits, strict=True):
        np.testing.assert_array_equal(window, window[0] + np.arange(size))
        assert file_of[window[0]] == file_of[window[-1]]
        for value in window:
            owners[value].add(split)
    assert all(len(own) == 1 for own in owners.values())
    assert set(splits) == set(shares)


@quick
@given(lengths, seeds, st.sampled_from([None, "file", "subject"]), st.data())
def test_stable_moves_nothing_when_files_are_added(n, seed, group_by, data):
    files = make_files(n, seed)
    some = data.draw(st.sets(st.sampled_from(sorted(files)), min_size=1))
    split = {"method": "stable", "fractions": {"train": 0.5, "test": 0.5}, "group_by": group_by}
    raw, before = unless_empty({name: files[name] for name in some}, split, seed=seed)
    _, after = split_up(files, split, seed=seed)
    np.testing.assert_array_equal(after[raw["id"]], before)


@pytest.mark.parametrize("method", ["exact", "stable"])
def test_random_splits_follow_the_seed_and_not_the_order(method):
    files, split = make_files([5000, 15_000]), {"fractions": THREE, "method": method}
    first, second = (split_up(files, split, seed=seed)[1] == "train" for seed in (0, 1))
    np.testing.assert_allclose(first.reshape(10, -1).mean(axis=1), 0.6, atol=0.04)
    for other in (second, np.roll(first, 1), np.roll(first, 2), np.roll(first, 128)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 0.03


@given(st.integers(1, 3000), seeds)
def test_permute_is_a_permutation(size, key):
    result = seeded.permute(np.arange(size), np.full(size, size), np.full(size, key, np.uint64))
    # Beside a rank of another permutation, it does without its tables.
    keys = np.array([key] * size + [key ^ 1], np.uint64)
    assert (seeded.permute(np.r_[:size, 0], np.full(size + 1, size), keys)[:-1] == result).all()
    np.testing.assert_array_equal(np.sort(result), np.arange(size))


@settings(max_examples=300)
@given(
    st.lists(st.integers(1, 30), min_size=1, max_size=40),
    st.lists(st.integers(1, 20), min_size=2, max_size=4),
)
def test_class_counts_stay_within_one_and_sum_to_the_totals(sizes, weights):
    sizes, shares = np.array(sizes), [weight / sum(weights) for weight in weights]
    counts = apportion_classes(sizes, shares)
    np.testing.assert_array_equal(counts.sum(axis=1), sizes)
    np.testing.assert_array_equal(counts.sum(axis=0), apportion(int(sizes.sum()), shares))
    assert np.abs(counts - np.outer(sizes, shares)).max() <= 1 + 1e-9


@quick
@given(st.lists(st.integers(1, 500), min_size=3, max_size=7))
def test_few_groups_come_as_near_as_any_arrangement(sizes):
    sizes, shares = np.array(sizes), [0.7, 0.2, 0.1]

    def miss(splits):
        return np.square(np.bincount(splits, sizes, 3) / sizes.sum() - shares).sum()

    possible = (s for s in itertools.product(range(3), repeat=len(sizes)) if len(set(s)) == 3)
    assert miss(balance(sizes[:, None], shares)) <= min(map(miss, possible)) + 1e-9


@pytest.mark.parametrize("groups", [30, 3000])
def test_many_groups_come_near_in_size_and_class_shares(groups):
    rng, shares = np.random.default_rng(groups), np.array([0.8, 0.1, 0.1])
    sizes = rng.integers(1, 200, (groups, 1))
    found = np.bincount(balance(sizes, list(shares)), sizes[:, 0])
    assert np.abs(found - shares * sizes.sum()).max() <= 3
    by_class = rng.integers(0, 50, (groups, 3))
    splits = balance(by_class, list(shares))
    found = np.array([by_class[splits == split].sum(axis=0) for split in range(3)])
    assert np.abs(found / by_class.sum(axis=0) - shares[:, None]).max() < 0.02


@pytest.mark.parametrize(
    ("split", "keys", "message"),
    [
        ({"fractions": {"train": 0.999, "test": 0.001}}, {}, "'test' would be empty"),
        ({"fractions": THREE, "group_by": "file"}, {}, "finds 2 groups .*too few"),
        ({"group_by": "file", "groups": {"test": ["S9"]}}, {}, "'S9'.*no such group.*0.npy, 1.npy"),
        ({"group_by": "subject", "groups": {"a": [1], "b": ["01"]}}, {}, "in both a and b"),
        ({"group_by": "file", "groups": {"test": [0, 1]}}, {}, "'train' would be empty"),
        ({"fractions": THREE, "stratify_by": "snr"}, {}, "measurements, not classes"),
        ({"fractions": THREE}, {"where": {"snr": {"min": 99}}}, "keeps none of the 100"),
        (
            {"fractions": THREE, "stratify_by": "label"},
            {"window": {"size": 4, "stride": 2}},
            "leak",
        ),
        ({"fractions": THREE}, {"window": {"size": 400}}, "as long as one window of 400"),
    ],
)
def test_splits_that_cannot_be_made_are_errors(split, keys, message):
    with pytest.raises(ArrayfeedError, match=message):
        split_up(make_files([50, 50]), split, **keys)


@given(
    st.lists(st.tuples(st.integers(1, 400), st.integers(0, 5000)), min_size=1, max_size=9),
    st.integers(500, 10**5),
    st.none() | seeds,
)
@quick
def test_tasks_share_out_every_position_once(segments, task_bytes, seed):
    counts, sample_bytes = map(np.array, zip(*segments, strict=True))

    class Counted:
        starts = np.cumsum([0, *counts])

        def __len__(self):
            return int(counts.sum())

    assume(counts @ sample_bytes / task_bytes < 200)
    partition = Partition.of(Counted(), sample_bytes, task_bytes, seed)
    tasks = [partition.positions(task) for task in range(partition.tasks)]
    joined = np.concatenate(tasks)
    assert all((np.diff(positions) > 0).all() for positions in tasks)
    np.testing.assert_array_equal(
        joined if seed is None else np.sort(joined), np.arange(counts.sum())
    )


def test_the_seed_decides_which_small_classes_are_held_out():
    files = make_files([200])
    files["0.npy"]["label"] = np.arange(200) // 2
    split = {"fractions": {"train": 0.8, "val": 0.1, "test": 0.1}, "stratify_by": "label"}
    first, second = (
        np.flatnonzero(split_up(files, split, seed=n)[1] != "train") // 2 for n in (0, 1)
    )
    assert set(first) != set(second)
    assert 35 < first.mean() < 65


def test_files_of_very_unequal_length_are_split_in_order():
    split, window = {"fractions": {"train": 0.8, "test": 0.2}}, {"size": 2, "stride": 1}
    _, splits = split_up(make_files([997, 2, 2, 2, 2]), split, window=window)
    assert Counter(splits) == {"train": 800, "test": 199}


def test_a_float32_is_named_as_it_is_written():
    files = make_files([30])
    files["0.npy"]["snr"] = np.arange(30) % 3 / 10
    split, where = {"group_by": "snr", "groups": {"test": [0.1]}}, {"snr": {"in": [0.1, "0.2"]}}
    raw, splits = split_up(files, split, where=where)
    assert (raw["id"] % 3).tolist() == [1, 2] * 10
    assert splits.tolist() == ["test", "train"] * 10

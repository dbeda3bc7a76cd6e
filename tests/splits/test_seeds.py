"""A seed keeps its splits from one release to the next. The release of format 2 gave these."""

import numpy as np
import pytest

from tests.support import build, everything

FRACTIONS = {"train": 0.5, "val": 0.25, "test": 0.25}
RULES = {
    "default": {},
    "stable": {"method": "stable"},
    "stratified": {"stratify_by": "y"},
    "groups": {"group_by": "subject"},
    "files": {"group_by": "file"},
    "within": {"method": "ordered", "within": "file"},
}
PINNED = {
    ("default", 0): "10210100120002102202210100020100",
    ("default", 7): "10100122012200000201010221000021",
    ("stable", 0): "10220001120202020221001002000121",
    ("stable", 7): "20012200102101211010220012022220",
    ("stratified", 0): "01001200000012012020120222011100",
    ("stratified", 7): "10011001122010020220001200102002",
    ("groups", 0): "20002112000211200021120002112000",
    ("groups", 7): "00202110020211002021100202110020",
    ("files", 0): "22220000000000002222111100001111",
    ("files", 7): "11112222000011110000222200000000",
    ("within", 0): "00120012001200120012001200120012",
    ("within", 7): "00120012001200120012001200120012",
}
"""A digit for each sample in input order: 0 for `train`, 1 for `val` and 2 for `test`."""


def splits(folder, rule, seed):
    for number, rows in enumerate(np.split(np.arange(32), 8)):
        x = np.random.default_rng(number).random((4, 5))
        np.savez(folder / f"{number}.npz", x=x, y=rows % 3, subject=rows % 7)
    features = {name: {"path": name} for name in ("x", "y", "subject")}
    split = {"fractions": FRACTIONS, **RULES[rule]}
    data = build(folder, features, input="*.npz", sample_axis=0, split=split, seed=seed)
    return "".join(str(list(FRACTIONS).index(name)) for name in everything(data)["_split"])


@pytest.mark.parametrize(("rule", "seed"), PINNED)
def test_a_seed_gives_the_splits_that_it_always_has(tmp_path, rule, seed):
    assert splits(tmp_path, rule, seed) == PINNED[rule, seed]

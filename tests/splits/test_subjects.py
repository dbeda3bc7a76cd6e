"""A subject that the files' paths or a `from` feature name stays in one split, by default."""

from pathlib import Path

import numpy as np
import pytest

from arrayfeed.errors import UsageError
from tests.support import build

SPLIT = {"fractions": {"train": 0.8, "test": 0.2}}
ROWS, WHOLE = {"sample_axis": 0}, {"sample_axis": "none"}
PEOPLE = [f"P{number:02}" for number in range(10)]


def write(folder, rng, people=PEOPLE, trials=range(4)):
    for person in people:
        (folder / "lab" / person).mkdir(parents=True, exist_ok=True)
        for trial in trials:
            name = f"{('sit', 'walk')[trial % 2]}{trial}.npy"
            np.save(folder / "lab" / person / name, rng.normal(size=(20, 3)))


def people_in(data, split):
    files = data.arrays(split, with_origin=True)[:]["_file"]
    return {Path(file).parent.name for file in files}


def assert_apart(data, other="test", sizes=(8, 2)):
    train, held = people_in(data, "train"), people_in(data, other)
    assert ((len(train), len(held)), train & held) == (sizes, set())


@pytest.mark.parametrize(
    "keys",
    [
        {"features": {"x": ROWS}},
        {"features": {"x": WHOLE}},
        {"features": {"x": WHOLE, "subject": {"from": "folder"}}},
        {"features": {"x": ROWS}, "window": {"size": 4, "stride": 2}},
        {"features": {"x": ROWS, "y": {"from": {"name": "^[a-z]+"}}}},
    ],
    ids=["rows", "whole files", "whole files with a subject", "windows", "labelled files"],
)
def test_subjects_stay_apart(tmp_path, rng, keys):
    write(tmp_path, rng)
    data = build(tmp_path, input="lab", split=SPLIT, **keys)
    assert_apart(data)
    assert data.manifest.warnings == ()


def test_they_stay_apart_in_folds_and_through_an_append(tmp_path, rng):
    keys = {"input": "lab", "features": {"x": ROWS}, "split": SPLIT | {"folds": 4}}
    write(tmp_path, rng)
    before = people_in(build(tmp_path, **keys), "test")
    write(tmp_path, rng, trials=[4, 5])
    data = build(tmp_path, options={"append": True}, **keys)
    assert (people_in(data, "test"), data.counts["test"]) == (before, 2 * 6 * 20)
    assert_apart(data)
    for k in range(4):
        assert_apart(data.fold(k), "val", (6, 2))


@pytest.mark.parametrize("label", ["face", "subject"])
def test_subjects_that_are_to_be_recognised_are_all_in_train(tmp_path, rng, label):
    write(tmp_path, rng, trials=range(10))
    steps = ["vocabulary"] if label == "subject" else []
    features = {"x": WHOLE, label: {"from": "folder", "steps": steps}}
    data = build(tmp_path, input="lab", features=features, split=SPLIT)
    assert people_in(data, "train") == set(PEOPLE)


def test_a_table_of_subjects_labels_their_files_and_keeps_them_apart(tmp_path, rng):
    ages = {f"{letter}Z": 20 + n for n, letter in enumerate("ABCDEFGHIJK")}
    rows = "".join(f"{person.lower()},{age}\n" for person, age in ages.items())
    (tmp_path / "people.csv").write_text(f"Participant,Age\n{rows}")
    write(tmp_path, rng, people=list(ages)[:10])
    rule = {"name": "([A-Z]+)/", "key": "Participant", "value": "Age"}
    rule["table"] = tmp_path / "people.csv"
    data = build(tmp_path, input="lab", features={"x": ROWS, "age": {"from": rule}}, split=SPLIT)
    assert people_in(data, "test").isdisjoint(people_in(data, "train"))
    samples = data.arrays(["train", "test"], with_origin=True)[:]
    assert samples["age"].tolist() == [ages[Path(file).parent.name] for file in samples["_file"]]

    write(tmp_path / "later", rng, people=["AZ", "KZ"], trials=[9])
    [batch] = data.read(tmp_path / "later/lab")
    assert batch["age"].tolist() == [20] * 20 + [30] * 20


def write_visits(folder, rng, visit):
    """Only the files' content says whose they are."""
    for number, person in enumerate(PEOPLE):
        (folder / "lab" / "abcdefghij"[number]).mkdir(parents=True, exist_ok=True)
        file = folder / "lab" / "abcdefghij"[number] / f"{visit}.npz"
        np.savez(file, x=rng.normal(size=(20, 3)), who=person)


def with_patient(x):
    return {"x": x | {"path": "x"}, "patient": {"from": {"path": "who"}}}


def test_a_feature_keeps_together_files_of_one_sample(tmp_path, rng):
    for visit in range(4):
        write_visits(tmp_path, rng, visit)
    assert_apart(build(tmp_path, input="lab", features=with_patient(WHOLE), split=SPLIT))


@pytest.mark.parametrize("x", [ROWS, WHOLE], ids=["rows", "whole files"])
def test_later_visits_join_the_first_by_a_feature(tmp_path, rng, x):
    keys = {"input": "lab", "features": with_patient(x), "split": SPLIT}
    write_visits(tmp_path, rng, 0)
    before = people_in(build(tmp_path, **keys), "test")
    for visit in (1, 2, 3):
        write_visits(tmp_path, rng, visit)
    data = build(tmp_path, options={"append": True}, **keys)
    assert_apart(data)
    assert people_in(data, "test") == before


@pytest.mark.parametrize(
    "keys",
    [
        {"features": {"x": WHOLE}},
        {"features": {"x": ROWS}, "window": {"size": 4, "stride": 2}},
        {"features": {"x": ROWS, "y": {"from": {"name": r"P(\d)./"}}}},
    ],
    ids=["whole files", "windows", "labelled files"],
)
def test_later_trials_join_the_first_by_their_paths(tmp_path, rng, keys):
    keys = keys | {"input": "lab", "split": SPLIT | {"folds": 4}}
    people = [f"P{number:02}" for number in range(20)]
    write(tmp_path, rng, people, trials=[0])
    before = people_in(build(tmp_path, **keys), "test")
    for trials in ([1, 2, 3], [4, 5]):
        write(tmp_path, rng, people, trials)
        data = build(tmp_path, options={"append": True}, **keys)
    assert_apart(data, sizes=(16, 4))
    assert people_in(data, "test") == before
    for k in range(4):
        assert_apart(data.fold(k), "val", (12, 4))


def test_later_trials_join_the_first_in_a_carved_split(tmp_path, rng):
    split = {"names": ["train", "test"], "carve": {"from": "train", "val": 0.2}}
    keys = {"input": "{split}/lab", "features": {"x": WHOLE}, "split": split}
    for trials in ([0], [1, 2, 3]):
        write(tmp_path / "train", rng, trials=trials)
        write(tmp_path / "test", rng, ["P00", "P11"], trials)
        data = build(tmp_path, options={"append": True}, **keys)
    assert_apart(data, "val")


def test_a_wider_input_that_finds_other_subjects_is_refused(tmp_path, rng):
    keys = {"features": {"x": ROWS}, "split": SPLIT, "options": {"append": True}}
    write(tmp_path / "all/case1", rng)
    build(tmp_path, input="all/case1/lab", **keys)
    write(tmp_path / "all/case2", rng)
    with pytest.raises(UsageError, match=r"the subject would now be '1' .* where it was '00'"):
        build(tmp_path, input="all", **keys)

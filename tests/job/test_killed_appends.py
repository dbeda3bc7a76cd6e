"""Appends that end at seeded moments: real processes, and every step of the commit in turn."""

import itertools
import json
import os
import random
import shutil
import subprocess
import time
from types import SimpleNamespace

import pytest

import arrayfeed
from arrayfeed import storage
from arrayfeed.dataset.read.verify import verify
from tests.job.recordings import PLAIN, write
from tests.job.test_crashes import wait_for
from tests.support import COMMAND, command

MOMENTS = {
    "run.json": 1.5,
    "work/*/write/*/plan": 0.3,
    "staged/files/*": 0.02,
    "commit.json": 0.003,
}
"""A file whose appearance starts a stage, and about how long that takes."""
KILLS = int(os.environ.get("ARRAYFEED_KILLS", 3 * len(MOMENTS)))


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed")
    split = {"fractions": {"train": 0.8, "test": 0.2}, "stratify_by": "y", "folds": 2}
    config = {"input": "in", "output": "out", "features": PLAIN, "split": split, "shard_mb": 0.1}
    (path := folder / "config.yaml").write_text(json.dumps(config))
    write(folder / "in", range(3))
    old = arrayfeed.run(path, quiet=True).manifest
    shutil.copytree(folder / "out", folder / "old")
    write(folder / "in", range(3, 6), length=500)
    new = arrayfeed.run(path, append=True, quiet=True).manifest

    def reset():
        shutil.rmtree(folder / "out")
        shutil.copytree(folder / "old", folder / "out")

    return SimpleNamespace(config=path, output=folder / "out", old=old, new=new, reset=reset)


def state(case):
    """Whatever opens must be one of the two datasets, and whole."""
    try:
        manifest = arrayfeed.open(case.output).manifest
    except arrayfeed.ArrayfeedError as error:
        assert "the same command finishes it" in str(error)
        return "closed"
    assert verify(case.output) == []
    return {case.old.serialize(): "old", case.new.serialize(): "new"}[manifest.serialize()]


class Killed(BaseException):
    pass


@pytest.mark.slow
def test_an_append_that_ends_at_any_step_of_its_commit_is_finished(case, monkeypatch):
    move, seen = storage.move, []
    for allowed in itertools.count(0, 3):
        case.reset()
        calls = itertools.count()

        def dying(source, target, calls=calls, allowed=allowed):
            if next(calls) >= allowed:
                raise Killed
            move(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(storage, "move", dying)
            try:
                arrayfeed.run(case.config, append=True, quiet=True)
                break
            except Killed:
                seen.append(state(case))
        arrayfeed.run(case.config, append=True, quiet=True)
        assert state(case) == "new"
    assert set(seen) == {"closed"} and len(seen) > 4


@pytest.mark.slow
@pytest.mark.parametrize("number", range(KILLS))
def test_a_killed_append_leaves_one_dataset_or_the_other(case, number):
    case.reset()
    pattern, seconds = list(MOMENTS.items())[number % len(MOMENTS)]
    process = subprocess.Popen([*COMMAND, "run", case.config, "--append", "--quiet"])
    wait_for(process, case.output, pattern)
    time.sleep(random.Random(number).uniform(0, seconds))
    process.kill()
    print(process.wait(), state(case))
    done = command("run", case.config, "--append")
    assert done.returncode == 0, done.stderr
    assert state(case) == "new"
    assert not (case.output / ".arrayfeed").exists()

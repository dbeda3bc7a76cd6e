"""A `reader` of the user's own, as a file and as a function."""

import errno
import json
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest

from arrayfeed import ArrayfeedError
from tests.support import assert_same_bits, build, command, everything

PREP = """\
import numpy as np
from prep_helper import GAIN


def read(path):
    for line in open(path):
        values = [float(word) for word in line.split()]
        yield {"x": GAIN * np.array(values), "length": len(values), "unused": object()}
"""
ROWS = {"x": {"sample_axis": "none"}, "length": {}}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    for name, text in (("1.txt", "1 2\n3 4 5\n"), ("2.txt", ""), ("3.txt", "6\n")):
        (tmp_path / "in" / name).write_text(text)
    (tmp_path / "prep.py").write_text(PREP)
    (tmp_path / "prep_helper.py").write_text("GAIN = 1\n")
    config = {"input": "in", "output": "out", "reader": "prep.py:read", "features": ROWS}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    return tmp_path


def test_an_exception_names_the_file_and_the_line_and_can_be_skipped(folder):
    (folder / "in/2.txt").write_text("7\nseven\n")
    done = command("run", folder / "config.yaml", "--quiet")
    assert done.returncode == 2 and len(done.stderr.splitlines()) == 1
    assert "2.txt: the reader prep.py:read failed at line 7 with ValueError" in done.stderr
    data = build(folder, ROWS, input="in", reader=f"{folder}/prep.py:read", on_error="skip")
    found = everything(data)
    assert [list(x) for x in found["x"]] == [[1, 2], [3, 4, 5], [6]]
    assert found["length"] == [2, 3, 1]
    assert "line 7" in (folder / "out/skipped.jsonl").read_text()
    assert (data.origin(1).file, data.origin(1).recording) == (f"{folder}/in/1.txt", 1)


@pytest.mark.slow
def test_a_rerun_notices_a_changed_file_and_a_changed_module_beside_it(folder):
    assert command("run", folder / "config.yaml").returncode == 0
    assert "Nothing changed" in command("run", folder / "config.yaml").stderr
    (folder / "prep_helper.py").write_text("GAIN = 20\n")
    assert "prep_helper.py" in command("run", folder / "config.yaml").stderr
    (folder / "prep.py").write_text(PREP.replace("GAIN *", "-GAIN *"))
    assert "the reader changed" in command("run", folder / "config.yaml").stderr


NOTEBOOK = """
import dataclasses, sys
import numpy as np
import arrayfeed, prep_helper

CELL = '''
NAMES = {"alpha", "beta", "gamma", "delta"}

@dataclasses.dataclass
class Settings:
    shift: float = %s

def scaled(values):
    return prep_helper.GAIN * values + Settings().shift + len(NAMES)

def read(path):
    return {"x": scaled(np.loadtxt(path, ndmin=1)), "known": path in {"a", "b", "c"}}
'''
for number, shift in enumerate(sys.argv[2:]):
    exec(compile("\\n" * number + CELL % shift, f"<cell {sys.argv[1]}-{number}>", "exec"))
    config = {"input": "in/3.txt", "output": "out", "reader": read, "sample_axis": 0}
    try:
        print(arrayfeed.run(config | {"features": {"x": {}}}, quiet=True).arrays("train")[0]["x"])
    except arrayfeed.ArrayfeedError as error:
        print("the reader changed" in str(error))
"""


def test_a_function_is_compared_by_its_code_and_what_it_uses(folder):
    def run(*arguments):
        script = [sys.executable, "-B", "-c", NOTEBOOK, *arguments]
        return subprocess.check_output(script, cwd=folder, text=True).split()

    assert run("first", "0.5", "0.5", "0.25") == ["10.5", "10.5", "True"]
    assert run("restarted", "0.5") == ["10.5"]
    (folder / "prep_helper.py").write_text("GAIN = 2\n")
    assert run("restarted", "0.5") == ["True"]


@pytest.mark.slow
def test_preprocessing_fn_may_be_a_function(tmp_path, fresh_child):
    def centre(inputs):
        import tensorflow_transform as tft

        return {"x": inputs["x"] - tft.mean(inputs["x"])}

    keys = {"arrays": {"x": np.float32([1, 2, 6])}, "preprocessing_fn": centre}
    assert everything(build(tmp_path, {"x": {"sample_axis": 0}}, **keys))["x"] == [-2, -1, 3]


def fail(error):
    def read(path):
        raise error

    return read


LOCK = threading.Lock()


@pytest.mark.parametrize(
    ("reader", "message", "status"),
    [
        (lambda path: None, "is of type NoneType. A reader returns a dict", 2),
        (lambda path: (np.ones(3), 1), "is of type ndarray", 2),
        (lambda path: {"y": 1}, "has no array 'x'. It has: y", 2),
        (lambda path: {"x": np.ones(3)}, "needs `sample_axis`", 2),
        (lambda path: {"x": {"a": 1}}, "Python objects of type dict", 2),
        (lambda path: {"x": np.ma.array(1, mask=True)}, "has masked values", 2),
        (lambda path: {"x": [[1], [1, 2]]}, "differ in shape", 2),
        (lambda path: sys.exit(3), "with SystemExit", 2),
        (lambda path: LOCK, "cannot be sent to the workers", 2),
        (fail(OSError(errno.EIO, "Input/output error")), "Input/output error", 1),
        (fail(ModuleNotFoundError("No module named 'mne'")), "mne", 1),
    ],
)
def test_what_goes_wrong_in_a_reader_is_explained(folder, reader, message, status):
    with pytest.raises(ArrayfeedError, match=message) as caught:
        build(folder, {"x": {}}, input="in", reader=reader, on_error="skip")
    assert caught.value.exit_status == status


def test_recordings_work_as_the_arrays_of_an_npz_do(folder):
    signal = np.arange(40, dtype=">i2").reshape(2, 20)

    def read(path):
        buffer = np.empty_like(signal)
        for number, kind in enumerate(["rest", "task", "task"]):
            buffer[:] = signal + number
            labelled = {"on": [2, 9], "names": ["é", "b"]} if kind == "task" else {}
            yield {"u7": buffer, "v": -buffer, "kind": kind, **labelled}

    features = {
        "uv": {"path": ["u*", "v"], "sample_axis": -1},
        "names": {"sample_axis": 0, "each": "window"},
        "kind": {"each": "recording"},
    }
    keys = {
        "window": {"size": 4, "at": {"path": "on", "base": 0}},
        "where": {"kind": {"in": "task"}},
    }
    found = everything(build(folder, features, input="in/1.txt", reader=read, **keys))
    expected = [(signal.T + n)[at : at + 4].astype("i2") for n in (1, 2) for at in (2, 9)]
    assert_same_bits(found["uv"], [np.stack([x, -x], axis=-1) for x in expected])
    assert found["names"] == ["é", "b"] * 2


def test_a_reader_that_yields_is_never_held_whole(folder):
    def read(path):
        tracemalloc.start()
        for _ in range(40):
            yield {"x": np.ones(2**17), "peak": tracemalloc.get_traced_memory()[1]}
        tracemalloc.stop()

    features = {"x": {"sample_axis": "none", "take": {"axis": 0, "index": 0}}, "peak": {}}
    found = everything(build(folder, features, input="in/1.txt", reader=read))
    assert len(found["x"]) == 40 and max(found["peak"]) < 20 * 2**20  # Half of all it gives.

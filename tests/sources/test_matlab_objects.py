"""Strings, categories, times and tables, as mat-io writes them and as MATLAB did."""

import subprocess
import sys
import warnings
import zlib

import numpy as np
import pandas
import pytest

import arrayfeed
from arrayfeed.sources.matlab import strings as string_arrays
from tests.sources.matfiles import V5, cell, save_objects, strings
from tests.sources.reading import assert_holds, assert_same, opened, read, refusal
from tests.sources.test_corpus import CORPUS

both = pytest.mark.parametrize("version", ["v7", "v7.3"])
DAYS = np.array([["1969-12-31T23:59:59.5", "2025-04-01", "NaT"]], "M8[ms]")
SECONDS = np.array([[-0.5, 1743465600, np.nan]])


def column(values):
    return np.asarray(values)[:, None]


def warnings_of(file, path):
    with opened(file) as source:
        return " ".join(source.select(path)[0].warnings(0))


@both
def test_strings(tmp_path, tiny_slabs, monkeypatch, version):
    monkeypatch.setattr(string_arrays, "_STRINGS_IN_BLOCK", 5)
    texts = np.array([f"{'é😀' * (n % 4)}{n}" for n in range(24)], object).reshape(2, 3, 4)
    holes = texts.copy()
    holes[0, 1], texts[0, 1] = np.nan, ""
    file = save_objects(tmp_path / "a.mat", version, s=strings(holes))
    assert_holds(file, "s", [texts])
    assert "s has 4 values that are a missing string" in warnings_of(file, "s")


@both
def test_times_are_seconds(tmp_path, version):
    spans = np.array([[90, -1]], "m8[m]")
    file = save_objects(tmp_path / "a.mat", version, days=DAYS, spans=spans)
    np.testing.assert_array_equal(read(file, "days"), SECONDS)
    assert_holds(file, "spans", [[[5400.0, -60.0]]])


@both
def test_a_table_within_a_struct_within_a_cell(tmp_path, version):
    def table(n):
        return pandas.DataFrame(
            {
                'ch1/RMS "x" *': np.float32([n, 2, 3]),
                "label": pandas.Categorical(["b", None, "a"], ["b", "unused", "a"]),
                "name": pandas.array(["x", "y", f"z{n}"], "string"),
                "when": DAYS[0],
            }
        )

    runs = cell([{"t": table(n), "who": strings([f"S{n}"])} for n in range(9)])
    file = save_objects(tmp_path / "a.mat", version, runs=runs)
    for path in ('.("ch1/RMS ""x"" *")', ".('ch1/RMS \"x\" *')", ".ch1*"):
        assert_holds(file, "runs{2}.t" + path, [column(np.float32([1, 2, 3]))])
    assert_holds(file, "runs{:}.t.name", [column(["x", "y", f"z{n}"]) for n in range(9)])
    assert_holds(file, "runs{:}.who", [[[f"S{n}"]] for n in range(9)])
    assert_holds(file, "runs{1}.t.label", [column(["b", "", "a"])])
    np.testing.assert_array_equal(read(file, "runs{1}.t.when"), SECONDS.T)
    assert "a missing category" in warnings_of(file, "runs{1}.t.label")
    assert "is a 3×4 table, not an array. Paths" in refusal(file, "runs{1}.t")
    assert "`(1)` does not apply" in refusal(file, "runs{1}.t(1).label")
    with opened(file) as source:
        for entry in source.outline():
            assert not entry.path or len(source.select(entry.path)) == 9


@both
def test_a_timetable_runs_with_its_times_and_its_labels(tmp_path, version):
    times = pandas.TimedeltaIndex(np.array([0, 250, 500], "m8[ms]"), name="Time")
    frame = pandas.DataFrame({"x": [1.0, 2, 3], "y": pandas.Categorical(["a", None, "b"])}, times)
    file = save_objects(tmp_path / "a.mat", version, tt=frame)
    features = {name: {"path": f"tt.{name}", "shape": []} for name in ("Time", "x", "y")}
    config = {"input": file, "output": tmp_path / "out", "sample_axis": 0, "features": features}
    data = arrayfeed.run(config | {"shuffle": False}, quiet=True)
    rows = [(one["Time"], one["x"], one["y"]) for one in data.arrays("train")]
    assert rows == [(0, 1, "a"), (0.25, 2, ""), (0.5, 3, "b")]
    assert any(
        "tt.y has a value that is a missing category" in text for text in data.manifest.warnings
    )


def test_the_callers_pandas_keeps_its_settings(tmp_path):
    file = save_objects(tmp_path / "a.mat", "v7", s=strings(["a"]))
    script = """if True:
        import sys, pandas
        from arrayfeed.sources import open_source
        before = pandas.options.future.infer_string
        open_source(sys.argv[1], root="/", allow_pickle=False).select("s")[0].read()
        print("matio" in sys.modules, pandas.options.future.infer_string == before)
    """
    assert subprocess.check_output([sys.executable, "-c", script, file]) == b"True True\n"


@pytest.mark.parametrize("file", sorted(CORPUS.glob("files/foreverallama-matio/test_ta*")))
def test_matlabs_own_timetables_have_the_times_that_mat_io_gives(file):
    with (
        warnings.catch_warnings(action="ignore"),
        pandas.option_context("future.infer_string", True),
    ):
        import matio

        loaded = matio.load_from_mat(str(file))
    names = [n for n in loaded if n.startswith("timetable") and "calendar" not in n]
    assert len(names) > 8
    for name in names:
        times = loaded[name].index.to_numpy()
        seconds = (times - np.zeros((), times.dtype)) / np.timedelta64(1, "s")
        found = read(file, f"{name}.{loaded[name].index.name}")
        np.testing.assert_allclose(found.ravel(), seconds, rtol=1e-12)


def unfinished(file, ending, cut=0):
    writer, packer = V5(), zlib.compressobj()
    matrix = writer.matrix("x", 6, (1, 300), writer.values(np.arange(300), "f8"))
    stream = packer.compress(matrix[: len(matrix) - cut])
    stream += packer.flush()[:-4] if ending == "no checksum" else packer.flush(zlib.Z_SYNC_FLUSH)
    return writer.save(file, np.uint32([15, len(stream)]).tobytes() + stream)


@pytest.mark.parametrize("ending", ["no checksum", "no end marker"])
def test_an_unfinished_stream_is_read_once_its_declared_length_is_there(tmp_path, ending):
    with opened(unfinished(tmp_path / "a.mat", ending)) as source:
        assert_same(source.select("x")[0].read(), [np.arange(300.0)])
        assert "without a checksum" in next(source.warnings())
    assert "ends early" in refusal(unfinished(tmp_path / "a.mat", ending, cut=8), "x")

"""Virtual datasets against the HDF5 library's own reading, and values that no one wrote."""

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arrayfeed import ArrayfeedError
from tests.sources.reading import assert_holds, refusal
from tests.support import build, everything

CUBE = np.arange(8 * 6 * 4, dtype="i4").reshape(8, 6, 4)


def save_virtual(folder, shape, mappings, dtype="f8", **options):
    """Each mapping is an index into the dataset, a source's values, and an index into those."""
    layout = h5py.VirtualLayout(shape, dtype, **options)
    for number, (own, values, theirs) in enumerate(mappings):
        with h5py.File(folder / f"{number}.h5", "w") as file:
            file["d"] = values
            source = h5py.VirtualSource(f"{number}.h5", "d", values.shape)
        layout[own] = source if theirs is None else source[theirs]
    with h5py.File(folder / "all.h5", "w") as file:
        file.create_virtual_dataset("x", layout, fillvalue=-1)
    return folder / "all.h5"


def assert_as_the_library_reads(file, path="x"):
    with h5py.File(file) as handle:
        expected = handle[path][...]
    assert_holds(file, path, [expected])
    return expected


S = np.s_


@pytest.mark.parametrize(
    ("shape", "mappings"),
    [
        ((2, 8, 6, 4), [(0, CUBE, None), (1, -CUBE, None)]),
        ((16, 6, 4), [(S[::2], CUBE, None), (S[1::2], -CUBE, None)]),
        ((8, 9, 4), [(S[:, :6], CUBE, None), (S[2:5, 7:], CUBE, S[::3, 1::4])]),
        ((48, 4), [(S[:], CUBE, None)]),
        ((5, 24), [(S[[0, 1, 4]], CUBE, S[[1, 2, 7]])]),
        ((3,), [(1, np.array(5), None), (2, CUBE, S[3, 2, 1])]),
        ((6, 3), [(S[:, 1], CUBE, S[5, :, 2])]),
    ],
)
def test_stacked_interleaved_strided_and_reshaped(tmp_path, tiny_slabs, shape, mappings):
    assert assert_as_the_library_reads(save_virtual(tmp_path, shape, mappings)).max() > 0


def slices(length, count):
    starts = st.integers(0, length - count)
    return starts.flatmap(
        lambda start: st.integers(1, (length - 1 - start) // max(count - 1, 1) or 1).map(
            lambda step: slice(start, start + (count - 1) * step + 1, step)
        )
    )


@settings(max_examples=40)
@given(st.permutations([2, 3, 4]), st.permutations([2, 3, 4]), st.data())
def test_any_hyperslab_from_any_other(tmp_path, tiny_slabs, ours, theirs, data):
    own, source = (
        tuple(data.draw(slices(*pair)) for pair in zip(shape, counts, strict=True))
        for shape, counts in (((7, 7, 7), ours), (CUBE.shape, theirs))
    )
    assert_as_the_library_reads(save_virtual(tmp_path, (7, 7, 7), [(own, CUBE, source)]))


def save_growing(folder, values):
    """A virtual dataset that is as long as its one source."""
    with h5py.File(folder / "part.h5", "w") as file:
        file.create_dataset("d", data=values, maxshape=(None, 6, 4))
    layout = h5py.VirtualLayout(values.shape, "i4", maxshape=(None, 6, 4))
    source = h5py.VirtualSource("part.h5", "d", values.shape, maxshape=(None, 6, 4))
    layout[0 : h5py.h5s.UNLIMITED] = source[0 : h5py.h5s.UNLIMITED]
    with h5py.File(folder / "all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    return folder / "all.h5"


def test_a_dataset_without_a_fixed_length_is_not_empty_for_lack_of_its_source(tmp_path):
    file = save_growing(tmp_path, CUBE)
    assert_holds(file, "x", [CUBE])
    with h5py.File(tmp_path / "part.h5", "a") as source:
        source["d"].resize(0, axis=0)
    assert_holds(file, "x", [CUBE[:0]])
    (tmp_path / "part.h5").unlink()
    assert "which is missing" in refusal(file, "x")


def test_unlimited_nested_and_textual_sources(tmp_path):
    unlimited = h5py.h5s.UNLIMITED
    layout = h5py.VirtualLayout((5, 6, 4), "i4", maxshape=(None, 6, 4))
    for number, length in enumerate((3, 2)):
        with h5py.File(tmp_path / f"{number}.h5", "w") as file:
            file.create_dataset("d", data=CUBE[:length] + number, maxshape=(None, 6, 4))
            file["words"] = np.array(["a", "é"], h5py.string_dtype())
        source = h5py.VirtualSource(f"{number}.h5", "d", (length, 6, 4), maxshape=(None, 6, 4))
        layout[number:unlimited:2] = source[0:unlimited:1]
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
        outer, words = (
            h5py.VirtualLayout((2, 6, 4), "i4"),
            h5py.VirtualLayout((2,), h5py.string_dtype()),
        )
        outer[:] = h5py.VirtualSource(".", "x", (5, 6, 4))[3:]
        words[:] = h5py.VirtualSource("0.h5", "words", (2,))
        file.create_virtual_dataset("outer", outer)
        file.create_virtual_dataset("words", words)
    assert len(assert_as_the_library_reads(tmp_path / "all.h5")) == 5
    assert_holds(tmp_path / "all.h5", "outer", [np.stack([CUBE[1] + 1, CUBE[2]])])
    assert_holds(tmp_path / "all.h5", "words", [["a", "é"]])


@pytest.mark.parametrize("theirs", [None, S[:8]])
@pytest.mark.parametrize("now", [CUBE[:5], CUBE[:, :5], CUBE[0], CUBE[..., None]])
def test_a_source_that_lacks_values_is_an_error_before_any_work(tmp_path, theirs, now):
    file = save_virtual(tmp_path, CUBE.shape, [(S[:], CUBE, theirs)])
    with h5py.File(tmp_path / "0.h5", "w") as source:
        source["d"] = now[..., :0] if now.ndim == 4 else now
    assert "does not hold them" in refusal(file, "x")
    with pytest.raises(ArrayfeedError, match=r"all\.h5: /x takes 192 values from 'd' in \S+0\.h5"):
        build(tmp_path, {"x": {"path": "x", "sample_axis": 0}}, input="all.h5")


def test_a_virtual_dataset_over_itself(tmp_path):
    layout = h5py.VirtualLayout((3,), "f4")
    layout[:] = h5py.VirtualSource(".", "x", (3,))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    assert "over itself" in refusal(tmp_path / "a.h5", "x")


def warnings_of(folder, **feature):
    data = build(
        folder, {"x": feature}, input="all.h5", accept="unwritten", options={"overwrite": True}
    )
    return [w.partition(".h5: ")[2] for w in data.manifest.warnings if "fill value" in w], data


def test_the_values_that_were_never_written_are_counted(tmp_path):
    save_virtual(tmp_path, (10, 6, 4), [(S[:8], CUBE, None)])
    with h5py.File(tmp_path / "all.h5", "a") as file:
        file.create_dataset("rows", (40, 16), "f4", chunks=(8, 16))[:16] = 1
        file.create_dataset("corner", (10, 7), "f4", chunks=(4, 4))[:, :4] = 1
        file.create_dataset("never", (5, 2), "f4")
        file.create_dataset("whole", data=CUBE, chunks=(3, 4, 3))
        file.create_dataset("ragged", (6,), h5py.vlen_dtype("i2"), chunks=(2,))[0] = [1]
        file["g/1/x"], file["g/2/x"] = CUBE[0], h5py.SoftLink("/half")
        file.create_dataset("half", (6, 4), "i4", chunks=(3, 4))[:3] = 1
    for path, axis, start in [
        ("rows", 0, "/rows: 384 of 640 values were never written"),
        ("corner", 0, "/corner: 30 of 70"),
        ("never", "none", "/never: 10 of 10"),
        ("g/*/x", "none", "/g/2/x: 12 of 24"),
        ("x", 0, "/x: 48 of 240"),
    ]:
        [warning], data = warnings_of(tmp_path, path=path, sample_axis=axis)
        assert warning.startswith(start)
    assert everything(data)["x"][-1].max() == -1
    assert warnings_of(tmp_path, path="whole", sample_axis=0)[0] == []
    rows = {"x": {"path": "ragged", "sample_axis": 0}}
    assert (
        build(tmp_path, rows, input="all.h5", on_error="skip", output="rows").counts["train"] == 2
    )


def test_a_sources_gaps_are_the_virtual_datasets(tmp_path):
    save_virtual(tmp_path, CUBE.shape, [(S[:], CUBE, None)])
    with h5py.File(tmp_path / "0.h5", "w") as source:
        source.create_dataset("d", CUBE.shape, "i4", chunks=(2, 6, 4))[:2] = 1
    [warning], _ = warnings_of(tmp_path, path="x", sample_axis=0)
    assert warning.startswith("/x: 144 of 192")

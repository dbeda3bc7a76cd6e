"""Files from a real Octave, if one is installed."""

import shutil
import subprocess

import numpy as np
import pytest

from tests.sources.reading import assert_holds, opened, refusal

pytestmark = pytest.mark.skipif(not shutil.which("octave-cli"), reason="Octave is not installed")

SCRIPT = """
x = reshape(1:24, 2, 3, 4); m = x(:, :, 1); z = single(m + 2i); n = int16(m); b = m > 2;
range = 1:5; sp = sparse(m .* b); spz = sparse(m .* b * 1i); spb = sparse(b);
word = 'é日😀'; rows = ['ab '; 'cde']; accents = ['éa'; 'abc']; none = '';
c = {m, 2 * m; 3 * m, 4 * m}; words = {'a', 'abc', 'é', 'abcd', 'abcde'};
sa = struct('name', {'abc', 'é日', ''}, 'value', {1, 2, 3});
s.inner.deep = {{m}, {}, {n, n}};
save -v6 v6.mat; save -v7 v7.mat; save -v4 v4.mat m rows sp
save -text text.mat m; save -binary binary.mat m; save -hdf5 hdf5.mat m; save -ascii ascii.mat m
"""
X = np.arange(1.0, 25).reshape(2, 3, 4, order="F")
M = X[:, :, 0]
EXPECTED = {
    "x": [X],
    "m": [M],
    "z": [(M + 2j).astype("c8")],
    "b": [M > 2],
    "range": [[[1.0, 2, 3, 4, 5]]],
    "sp": [M * (M > 2)],
    "spz": [M * (M > 2) * 1j],
    "spb": [M > 2],
    "word": ["é日😀"],
    "rows": [["ab ", "cde"]],
    "accents": [["éa", "abc"]],
    "none": [""],
    "c{:}": [M, 3 * M, 2 * M, 4 * M],
    "words{:}": ["a", "abc", "é", "abcd", "abcde"],
    "sa(:).name": ["abc", "é日", ""],
    "sa(:).value": [[[1.0]], [[2.0]], [[3.0]]],
    "s.inner.deep{:}{:}": [M, M.astype("i2"), M.astype("i2")],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("octave")
    (folder / "write.m").write_text(SCRIPT, encoding="utf-8")
    subprocess.run(["octave-cli", "--norc", "write.m"], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.mark.parametrize("path", EXPECTED)
@pytest.mark.parametrize("name", ["v6.mat", "v7.mat"])
def test_mat_files(folder, name, path):
    assert_holds(folder / name, path, EXPECTED[path])


@pytest.mark.parametrize("path", ["m", "rows", "sp"])
def test_version_4(folder, path):
    assert_holds(folder / "v4.mat", path, EXPECTED[path])


@pytest.mark.parametrize("name", ["text", "binary", "hdf5"])
def test_its_own_formats_are_refused_with_the_line_that_converts_them(folder, name):
    assert "save(" in refusal(folder / f"{name}.mat", "m")


def test_its_plain_numbers_are_read_once_they_are_named_as_advised(folder, tmp_path):
    assert "add .csv or .txt to its name" in refusal(folder / "ascii.mat", "m")
    (path := tmp_path / "ascii.mat.txt").write_bytes((folder / "ascii.mat").read_bytes())
    with opened(path) as source:
        found = source.select("0")[0].typed("numbers").read()
    np.testing.assert_array_equal(found, np.loadtxt(path)[:, 0])

"""What the job's process imports."""

import os

import h5py
import numpy as np
import pandas
import pytest
import scipy.io
import scipy.special
import yaml
import zarr

import arrayfeed
from tests.sources.matfiles import save_objects
from tests.support import build, command, everything

X = np.random.default_rng(0).normal(size=(20, 3))


def run_beside(folder, module, features, then="raise ImportError"):
    """Whether the run imported `module`, which a stand-in shadows."""
    (folder / "shadow").mkdir()
    (folder / f"shadow/{module}.py").write_text(f"open(__file__ + '.seen', 'w')\n{then}")
    config = {"output": "out", "sample_axis": 0, "features": features}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    environment = {**os.environ, "PYTHONPATH": str(folder / "shadow")}
    done = command("run", "config.yaml", cwd=folder, env=environment)
    return done.returncode, (folder / f"shadow/{module}.py.seen").exists()


@pytest.mark.parametrize(("steps", "expected"), [([], (0, False)), (["standardize"], (1, True))])
def test_only_steps_import_tensorflow(tmp_path, steps, expected):
    np.save(tmp_path / "x.npy", X)
    np.savez_compressed(tmp_path / "x.npz", x=X)
    scipy.io.savemat(tmp_path / "x.mat", {"x": X})
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", data=X, compression="gzip")
    features = {kind: {"input": f"x.{kind}", "path": "x"} for kind in ("npz", "mat", "h5")}
    features["npy"] = {"input": "x.npy", "steps": steps}
    assert run_beside(tmp_path, "tensorflow", features) == expected


def test_a_local_run_imports_no_cloud_client(tmp_path):
    np.save(tmp_path / "x.npy", X)
    assert run_beside(tmp_path, "boto3", {"x": {"input": "x.npy"}}) == (0, False)


def test_a_format_gets_scipy_though_tensorflow_did_not(tmp_path):
    with scipy.io.netcdf_file(tmp_path / "x.nc", "w") as file:
        file.createDimension("n", 20)
        file.createVariable("x", "d", ("n",))[:] = X[:, 0]
    save_objects(tmp_path / "x.mat", "v7", t=pandas.DataFrame({"x": X[:, 1]}))
    zarr.create_array(tmp_path / "x.zarr", data=X[:, 2])
    features = {
        "nc": {"input": tmp_path / "x.nc", "path": "x"},
        "mat": {"input": tmp_path / "x.mat", "path": "t.x", "shape": []},
        "zarr": {"input": tmp_path / "x.zarr", "steps": [{"scale": 1}]},
    }
    found = everything(build(tmp_path, features, sample_axis=0))
    np.testing.assert_allclose([found[name] for name in features], X.T, rtol=1e-6)


def test_a_preprocessing_fn_may_import_anything(tmp_path):
    (tmp_path / "own.py").write_text(
        "import scipy.special\n"
        "def scale(inputs):\n"
        "    return {'x': inputs['x'] * float(scipy.special.erf(1))}\n"
    )
    function = f"{tmp_path}/own.py:scale"
    data = build(tmp_path, {"x": {"sample_axis": 0}}, arrays={"x": X}, preprocessing_fn=function)
    np.testing.assert_allclose(everything(data)["x"], X * scipy.special.erf(1), rtol=1e-6)


@pytest.mark.slow
def test_thousands_of_files_are_planned_and_a_bad_one_is_named(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(2100):
        np.save(tmp_path / f"in/{number}.npy", np.float32([number]))
    features = {"x": {"sample_axis": 0, "steps": [{"divide": 2}]}}
    assert everything(build(tmp_path, features, input="in"))["x"] == list(np.arange(2100) / 2)

    (tmp_path / "in/2050.npy").write_text("<html>")
    with pytest.raises(arrayfeed.ArrayfeedError, match=r"2050\.npy.*(HTML|web page)"):
        build(tmp_path, features, input="in", output="other")


@pytest.mark.slow
def test_all_processes_of_a_run_share_one_import_of_each_library(tmp_path):
    np.savez_compressed(tmp_path / "x.npz", x=X)
    features = {"x": {"path": "x", "sample_axis": 0, "steps": ["standardize"]}}
    config = {"input": "x.npz", "output": "out", "features": features, "split": {"folds": 2}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    done = command("run", "config.yaml", "--debug", cwd=tmp_path, env=environment)
    imported = [line.rpartition("|")[2].strip() for line in done.stderr.splitlines()]
    assert done.returncode == 0
    assert (imported.count("tensorflow"), imported.count("apache_beam")) == (1, 1)

"""The stages inside a pipeline that is not arrayfeed's."""

import apache_beam as beam
import numpy as np
import pytest

import arrayfeed
from arrayfeed.beam import Fit, ReadSamples, Scan, Select, Write, run_stages
from arrayfeed.stages import tasks
from examples import beam_pipeline, sample_data
from tests.runs.test_workloads import read_w1
from tests.support import shard_checksums


def test_the_example_reads_a_mat_file(tmp_path):
    folder = sample_data.write("w1", tmp_path, 0.01)
    beam_pipeline.main(str(folder / "dataset.mat"), str(tmp_path / "power"))
    found = dict(np.loadtxt(tmp_path / "power.csv", delimiter=",", skiprows=1))
    raw = read_w1(folder)
    bands = raw["snr"] // 5 * 5
    expected = {band: np.mean(abs(raw["channel"][bands == band]) ** 2) for band in set(bands)}
    assert found == pytest.approx(expected)


def test_read_samples_refuses_what_it_would_ignore():
    with pytest.raises(arrayfeed.ArrayfeedError, match="does not take split"):
        ReadSamples({"input": "a.npy", "features": {"x": {}}, "split": {}})


@pytest.fixture
def config(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", x=np.arange(60.0).reshape(20, 3), y=np.arange(20) % 2)
    return {
        "input": tmp_path / "a.npz",
        "output": tmp_path / "out",
        "sample_axis": 0,
        "features": {"x": {"path": "x", "steps": ["minmax"]}, "y": {"path": "y"}},
        "split": {"fractions": {"train": 0.5, "test": 0.5}, "stratify_by": "y"},
    }


def execute(stage):
    with beam.Pipeline("FnApiRunner") as pipeline:
        _ = pipeline | stage


def test_stages_in_the_callers_pipelines_build_the_same_dataset(config, tmp_path):
    stages = []
    data = run_stages(config, lambda stage: [stages.append(type(stage)), execute(stage)])
    assert stages == [Scan, Select, Fit, Write]
    usual = arrayfeed.run({**config, "output": tmp_path / "usual"}, quiet=True)
    assert shard_checksums(data) == shard_checksums(usual)


def test_a_worker_with_other_code_is_refused(config, monkeypatch):
    def on_other_workers(stage):
        monkeypatch.setattr(tasks, "code_digest", lambda: "other")
        execute(stage)

    with pytest.raises(arrayfeed.ArrayfeedError, match="Install the same build on both"):
        run_stages(config, on_other_workers)

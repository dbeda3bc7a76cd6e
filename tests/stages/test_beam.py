"""The stages inside a pipeline that is not arrayfeed's."""

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.metrics import MetricsFilter
from apache_beam.testing.util import assert_that, equal_to

import arrayfeed
from arrayfeed.beam import Fit, ReadSamples, Scan, Select, Write, run_stages
from arrayfeed.stages import tasks
from arrayfeed.stages.read_samples import ReadBatches
from arrayfeed.stages.scan import ReadArrays
from arrayfeed.stages.select import TallyKeys
from arrayfeed.stages.write import WriteShards
from examples import beam_pipeline, sample_data
from tests.docs.test_workloads import read_w1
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


def run_and_count(transform):
    """The DoFns of arrayfeed in a pipeline, and its counters."""
    pipeline = beam.Pipeline("FnApiRunner")
    _ = pipeline | transform
    parts = pipeline.transforms_stack[0].parts[0].parts
    functions = [part.transform.fn for part in parts if isinstance(part.transform, beam.ParDo)]
    found = pipeline.run().metrics().query(MetricsFilter().with_namespace("arrayfeed"))
    counts = {counter.key.metric.name: counter.result for counter in found["counters"]}
    return {type(fn) for fn in functions if type(fn).__module__.startswith("arrayfeed")}, counts


@pytest.mark.slow
def test_stages_have_named_dofns_and_count_what_they_do(config, tmp_path):
    np.savez(tmp_path / "b.npz", x=np.ones((4, 3)), y=np.arange(4))
    content = bytearray((tmp_path / "b.npz").read_bytes())
    content[content.index(b"PK\x01\x02") + 16] ^= 1  # The checksum of x.
    (tmp_path / "b.npz").write_bytes(content)
    (tmp_path / "c.npz").write_text("<html>")
    seen = {}
    config |= {"input": tmp_path / "*.npz", "on_error": "skip"}
    data = run_stages(config, lambda stage: seen.update({type(stage): run_and_count(stage)}))
    written = sum(shard.bytes for split in data.manifest.splits.values() for shard in split.shards)
    assert seen == {
        Scan: ({ReadArrays}, {"samples": 20, "bytes": 640, "skipped_inputs": 1, "scan_tasks": 1}),
        Select: ({TallyKeys}, {"samples": 20, "select_tasks": 1}),
        Fit: (set(), {"samples": 10}),
        Write: (
            {WriteShards},
            {"samples": 20, "bytes": written, "skipped_inputs": 2, "write_tasks": 1},
        ),
    }
    read = ReadSamples(
        {"input": tmp_path / "a.npz", "features": {"x": {"path": "x", "sample_axis": 0}}}
    )
    assert run_and_count(read) == (
        {ReadBatches},
        {"samples": 20, "bytes": 480, "skipped_inputs": 0},
    )


def test_read_samples_stacks_each_files_samples(tmp_path):
    np.save(tmp_path / "1.npy", np.zeros((2, 3)))
    np.save(tmp_path / "2.npy", np.asfortranarray(np.ones((3, 4))))
    features = {"x": {"sample_axis": 0}, "n": {"from": {"name": r"\d"}}}
    with beam.Pipeline("FnApiRunner") as pipeline:
        batches = pipeline | ReadSamples({"input": tmp_path, "features": features})
        found = batches | beam.Map(lambda b: (b["x"].shape, b["n"][0], b["_index"].tolist()))
        assert_that(found, equal_to([((2, 3), "1", [0, 1]), ((3, 4), "2", [2, 3, 4])]))


def test_fit_batches_count_a_step_whose_length_is_not_fitted_yet(tmp_path):
    masks = np.zeros((128, 256, 256), np.uint8)
    np.save(tmp_path / "masks.npy", masks)
    features = {"mask": {"sample_axis": 0, "steps": ["one_hot"]}}
    config = {"input": tmp_path / "masks.npy", "output": tmp_path / "out", "features": features}

    def stop(fit):
        raise arrayfeed.ArrayfeedError(f"{fit.handle.tasks} batches")

    batches = masks.astype(np.float32).nbytes // (4 * 2**20)
    with pytest.raises(arrayfeed.ArrayfeedError, match=f"^{batches} batches"):
        run_stages(config, stop)

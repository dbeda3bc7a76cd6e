"""Whole runs whose input, output and work folder are in an emulator, in a closed network."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import arrayfeed
from tests.docs.recipes import write_clips
from tests.runners.datasets import ARRAYFEED, EVERY_STAGE, assert_same_dataset, write_job
from tests.storage import servers
from tests.support import everything

pytestmark = pytest.mark.slow

FSSPEC = """
import json, sys, fsspec
scheme, method, *paths = sys.argv[1:]
options = {"recursive": True} if method in ("put", "get") else {}
print(json.dumps(getattr(fsspec.filesystem(scheme), method)(*paths, **options), default=str))
"""
READER = """
from scipy.io import wavfile

def read(path):
    return {"first": wavfile.read(path)[1][0], "name": "/".join(path.split("/")[-3:])}
"""
READ = """
import sys, arrayfeed, numpy as np
data = arrayfeed.open(sys.argv[1])
batch = next(iter(data.load("train", batch_size=data.counts["train"], with_index=True)))
np.savez(
    sys.argv[2], x=batch["x"], index=batch["_index"], seventh=data.arrays("train")[7]["x"],
    ones=data.transform({"x": np.ones((1, 1024), "float32")})["x"],
)
"""


@pytest.fixture(scope="module", params=["gs", "s3"])
def bucket(request, tmp_path_factory):
    scheme, folder = request.param, tmp_path_factory.mktemp("bucket")
    with servers.loopback_only() as prefix, servers.emulator(scheme, folder, prefix) as gate:
        settings = servers.client_settings(folder, **{scheme: gate.port})

        def run(*command, status=0, **variables):
            env = servers.clean_environment(settings | variables)
            done = subprocess.run([*prefix, *command], env=env, capture_output=True, text=True)
            assert done.returncode == status, done.stderr
            assert "Traceback" not in done.stderr
            return done

        def files(*call):
            return json.loads(run(sys.executable, "-c", FSSPEC, scheme, *call).stdout)

        yield SimpleNamespace(url=f"{scheme}://{servers.BUCKET}", run=run, files=files, gate=gate)


def test_a_reader_gets_a_local_copy_under_the_files_own_name(bucket, tmp_path):
    clips = write_clips(tmp_path, np.random.default_rng(0))
    bucket.files("put", tmp_path / "clips", f"{bucket.url}/clips")
    (tmp_path / "wav.py").write_text(READER)
    features = {"first": {}, "name": {}}
    config = {"input": f"{bucket.url}/clips", "reader": "wav.py:read", "features": features}
    config |= {"output": "out", "work_dir": f"{bucket.url}/reading"}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    bucket.run(ARRAYFEED, "run", tmp_path / "config.yaml")
    found = everything(arrayfeed.open(tmp_path / "out"))
    assert found["first"] == [clip[0] for clip in clips]
    assert found["name"][8] == "clips/yes/8.wav"


def test_a_run_in_a_bucket_equals_a_local_one(bucket, tmp_path):
    local, x = write_job(tmp_path / "local", files=4, rows=200)
    bucket.run(ARRAYFEED, "run", local)
    data, out, work = (f"{bucket.url}/{name}" for name in ("data", "out", "work"))
    config, _ = write_job(tmp_path, files=4, rows=200, input=data, output=out, work_dir=work)
    bucket.files("put", tmp_path / "data", data)

    bucket.run(ARRAYFEED, "run", config)
    bucket.run(ARRAYFEED, "verify", out)
    assert bucket.files("find", work) == bucket.files("find", f"{out}/.arrayfeed") == []
    bucket.files("get", out, tmp_path / "copy")
    assert_same_dataset(tmp_path / "copy", tmp_path / "local/out")

    bucket.run(sys.executable, "-c", READ, out, tmp_path / "read.npz")
    read = np.load(tmp_path / "read.npz")
    train = x[read["index"]].astype(np.float64)
    assert len(train) == 600
    np.testing.assert_allclose(read["x"], (train - train.mean()) / train.std(), atol=1e-5)
    np.testing.assert_allclose(read["ones"], (1 - train.mean()) / train.std(), atol=1e-5)
    np.testing.assert_array_equal(read["seventh"], read["x"][7])

    bucket.files("rm_file", f"{out}/test/test-00000.tfrecord")
    damage = bucket.run(ARRAYFEED, "verify", out, status=1)
    assert "test-00000.tfrecord" in damage.stdout + damage.stderr


@pytest.mark.exhaustive
def test_a_dataset_with_folds_is_appended_to_and_applied(bucket, tmp_path):
    split = EVERY_STAGE["split"] | {"folds": 2}
    config, _ = write_job(tmp_path, files=2, rows=40, split=split)
    late, url = (tmp_path / "data/1.npz").rename(tmp_path / "1.npz"), f"{bucket.url}/grown"
    for output in (url, tmp_path / "local"):
        bucket.run(ARRAYFEED, "run", config, "--output", output)
    late = late.rename(tmp_path / "data/1.npz")
    for name, output in (("held", url), ("local_held", tmp_path / "local")):
        bucket.run(ARRAYFEED, "run", config, "--output", output, "--append")
        bucket.run(ARRAYFEED, "apply", f"{output}/folds/1", late, "--output", tmp_path / name)
    bucket.run(ARRAYFEED, "verify", url)
    bucket.files("get", url, str(tmp_path / "copy"))
    assert_same_dataset(tmp_path / "copy", tmp_path / "local")
    assert_same_dataset(tmp_path / "held", tmp_path / "local_held")


def test_a_run_outlasts_refusals_and_dropped_connections(bucket, tmp_path):
    local, _ = write_job(tmp_path / "local", files=6, rows=400)
    bucket.run(ARRAYFEED, "run", local)
    data, out = f"{bucket.url}/stormy/data", f"{bucket.url}/stormy/out"
    config, _ = write_job(tmp_path, files=6, rows=400, input=data, output=out)
    bucket.files("put", tmp_path / "data", data)
    with bucket.gate.under(faults=0.05):
        bucket.run(ARRAYFEED, "run", config)
        bucket.run(ARRAYFEED, "verify", out)
    assert len({request["fault"] for request in bucket.gate.requests} - {None}) == 5
    assert bucket.files("find", f"{out}/.arrayfeed") == []
    bucket.files("get", out, tmp_path / "copy")
    assert_same_dataset(tmp_path / "copy", tmp_path / "local/out")

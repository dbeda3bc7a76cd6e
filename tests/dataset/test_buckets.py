"""Reading from gs:// and s3:// emulators, inside a network that holds nothing else."""

import importlib.util

import fsspec
import numpy as np
import pytest

import arrayfeed
from arrayfeed.dataset.read.verify import verify
from arrayfeed.errors import DamagedDatasetError
from tests.dataset.datasets import EVERY_KIND, run_python, write_dataset
from tests.storage import servers

READER = """
    import multiprocessing, pathlib, sys
    import fsspec, numpy as np, pytest
    import arrayfeed
    from arrayfeed.errors import DamagedDatasetError, UsageError
    from arrayfeed.dataset.read import files
    from arrayfeed.dataset.read.verify import verify

    local, url = pathlib.Path(sys.argv[1]), sys.argv[2]
    bucket, root = fsspec.core.url_to_fs(url)
    bucket.pipe_file(f"{root}/.arrayfeed/plan", b"plan")
    with pytest.raises(UsageError, match="unfinished"):
        arrayfeed.open(url)
    with pytest.raises(UsageError, match="does not exist"):
        arrayfeed.open(url + "-absent")
    for path in local.rglob("*.*"):
        bucket.pipe_file(f"{root}/{path.relative_to(local)}", path.read_bytes())

    here, there = arrayfeed.open(local), arrayfeed.open(url + "/")
    assert verify(url) == []
    assert there.statistics == here.statistics
    np.testing.assert_equal(there.arrays()[[70, 3, 5, 71]], here.arrays()[[70, 3, 5, 71]])

    def index_at(position):
        return int(shared[position]["_index"])

    shared = there.arrays(with_index=True)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(index_at, [1, 60, 89]).get(60) == [1, 60, 89]

    options = dict(batch_size=16, shuffle=True, epoch=1, step=2, x=["_index", "image", "words"])
    np.testing.assert_equal(*(list(d.load(**options).as_numpy_iterator()) for d in (here, there)))
    copy = pathlib.Path(files.local_copy(there._contents.folder, there.manifest, "transform_fn"))
    assert (copy / "transform_fn/saved_model.pb").read_bytes() == b"graph"

    arrays = there.arrays()
    first, second = (f"train/train-0000{n}.tfrecord" for n in (0, 1))
    bucket.pipe_file(f"{root}/{first}", (local / first).read_bytes()[:-9])
    bucket.rm_file(f"{root}/{second}")
    for position, problem in ((49, "0.tfrecord is cut short"), (50, "1.tfrecord is missing")):
        with pytest.raises(DamagedDatasetError, match=problem):
            arrays[position]
    with pytest.raises(DamagedDatasetError, match="cut short"):
        there.load()
    print([problem.split(":")[0] for problem in verify(url)], "apache_beam" in sys.modules)
"""


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["gs", "s3"])
def test_a_bucket_reads_like_a_local_folder(scheme, tmp_path):
    if not importlib.util.find_spec({"gs": "gcsfs", "s3": "s3fs"}[scheme]):
        pytest.skip("needs the bucket's fsspec driver")
    graph = {"transform_fn/saved_model.pb": b"graph"}
    write_dataset(tmp_path / "data", EVERY_KIND, {"train": [50, 40]}, extra=graph)
    with servers.loopback_only() as prefix:
        if not prefix:
            pytest.skip("needs a network namespace, to be sure that no client reaches outside")
        with servers.emulator(scheme, tmp_path, prefix) as gate:
            settings = servers.client_settings(tmp_path, **{scheme: gate.port})
            printed = run_python(
                READER,
                tmp_path / "data",
                f"{scheme}://{servers.BUCKET}/out",
                prefix=prefix,
                env=servers.clean_environment(settings),
            )
    problems = ["train/train-00000.tfrecord is cut short", "train/train-00001.tfrecord is missing"]
    assert printed == f"{problems} False\n"


def test_a_dataset_opens_on_any_other_storage_that_fsspec_knows(tmp_path):
    write_dataset(tmp_path, EVERY_KIND, {"train": [5, 4]})
    url, memory = f"memory://{tmp_path.name}", fsspec.filesystem("memory")
    for path in tmp_path.rglob("*.*"):
        memory.pipe_file(f"{url}/{path.relative_to(tmp_path)}", path.read_bytes())
    here, there = (arrayfeed.open(place).arrays() for place in (tmp_path, url))
    np.testing.assert_equal(there[[7, 0, 4]], here[[7, 0, 4]])
    assert verify(url) == []
    memory.rm_file(f"{url}/train/train-00001.tfrecord")
    with pytest.raises(DamagedDatasetError, match=r"1\.tfrecord is missing"):
        there[7]
    memory.rm(url, recursive=True)

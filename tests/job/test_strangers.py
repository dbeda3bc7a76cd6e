"""A dataset is only data, whoever made it, and nobody else can reach a run's work."""

import json
import os
import shutil
import stat

import numpy as np
import pytest

import arrayfeed
from arrayfeed.errors import ArrayfeedError, UsageError
from arrayfeed.job import child
from arrayfeed.job.output import OutputFolder, Unfinished
from arrayfeed_transforms.apply import tf_internals
from arrayfeed_transforms.apply.screening import hazards
from tests.children import InProcess
from tests.support import build, everything

X = {"x": {"sample_axis": 0}}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in/a.npy", np.ones((4, 2), "f4"))
    (tmp_path / "marker").write_text("mine")
    return tmp_path


def saved(folder, function, table=None):
    """The hazards of a SavedModel with this function."""
    import tensorflow as tf
    from tensorflow.python.saved_model import loader_impl

    module = tf.Module()
    module.table = table
    module.transform_fn = tf.function(function, [tf.TensorSpec([], tf.string)], autograph=False)
    tf.saved_model.save(module, str(folder / "model"))
    return list(hazards(loader_impl.parse_saved_model(str(folder / "model"))))


def test_operations_that_touch_files_are_found_wherever_they_lie(folder):
    import tensorflow as tf

    path = str(folder / "marker")
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], ["b"]), "")

    def reads(text):
        return [tf.cond(text == "", lambda: tf.io.read_file(path), lambda: text)]

    def in_a_loop(x):
        return tf.while_loop(lambda text: text == "", reads, [x])

    def saves(x):
        tf.raw_ops.SaveV2(prefix=path, tensor_names=["x"], shape_and_slices=[""], tensors=[x])

    def prints(x):
        tf.print(x, output_stream=f"file://{path}")

    def fills(x):
        tf.raw_ops.InitializeTableFromTextFileV2(
            table_handle=table.resource_handle, filename=x, key_index=-2, value_index=-2
        )

    assert saved(folder, lambda x: table.lookup(x), table=table) == []
    assert saved(folder, in_a_loop) == ["the operation 'ReadFile'"]
    assert saved(folder, saves) == ["the operation 'SaveV2'"]
    assert "into a file" in saved(folder, prints)[0]
    assert "from a file outside it" in " ".join(saved(folder, fills, table=table))
    assert "Dataset" in " ".join(saved(folder, lambda x: next(iter(tf.data.TextLineDataset(x)))))


def test_no_listed_operation_takes_a_path():
    import tensorflow as tf
    from tensorflow.python.framework import op_def_registry

    from arrayfeed_transforms.apply.operations import is_harmless

    listed = [op_def_registry.get(name) for name in dir(tf.raw_ops) if is_harmless(name)]
    names = {own.name for op in filter(None, listed) for own in (*op.attr, *op.input_arg)}
    assert len(listed) > 500
    assert not [
        n for n in names for word in ("file", "path", "url", "prefix", "token") if word in n
    ]


def test_a_graph_that_writes_a_file_is_not_loaded(folder, monkeypatch):
    (folder / "fn.py").write_text(
        "import tensorflow as tf\n"
        "def fn(inputs):\n"
        f"    write = tf.raw_ops.WriteFile(filename={str(folder / 'written')!r}, contents='')\n"
        "    with tf.control_dependencies([write]):\n"
        "        return {'x': inputs['x'] + 1}\n"
    )
    keys = {"input": "in", "store": "raw", "preprocessing_fn": f"{folder}/fn.py:fn"}
    with monkeypatch.context() as stranger:
        stranger.setattr(tf_internals, "hazards", lambda model: iter(()))
        stranger.setattr(child, "started", InProcess.started)
        build(folder, X, **keys)
    (folder / "written").unlink()
    data = arrayfeed.open(folder / "out")
    for use in (data.load, data.layer, lambda: data.apply(folder / "in", folder / "held")):
        with pytest.raises(UsageError, match="WriteFile"):
            use()
    assert not (folder / "written").exists()


@pytest.mark.slow
def test_tf_transforms_own_analyzers_pass(tmp_path):
    (tmp_path / "fn.py").write_text("""
import tensorflow as tf, tensorflow_transform as tft
def fn(inputs):
    v, t = inputs["v"], inputs["t"]
    words = tf.strings.split(t).to_sparse()
    return {
        "text": tft.compute_and_apply_vocabulary(t, num_oov_buckets=2),
        "zipped": tft.compute_and_apply_vocabulary(t, file_format="tfrecord_gzip"),
        "by_key": tft.scale_by_min_max_per_key(v, t, key_vocabulary_filename="keys"),
        "bucket": tft.bucketize_per_key(v, t, 3),
        "gaussian": tft.scale_to_gaussian(v),
        "words": tft.word_count(tft.bag_of_words(words, (1, 2), " ")),
    }
""")
    arrays = {"v": np.arange(30, dtype="f4"), "t": ["a b", "a b", "c"] * 10}
    keys = {"sample_axis": 0, "preprocessing_fn": f"{tmp_path}/fn.py:fn"}
    found = everything(build(tmp_path, {"v": {}, "t": {}}, arrays=arrays, **keys))
    assert found["text"] == found["zipped"] == [0, 0, 1] * 10


@pytest.mark.parametrize(
    ("moves", "stale"),
    [
        ({}, ["../marker"]),
        ({}, ["link/marker"]),
        ({"../marker": "report.html"}, []),
        ({"report.html": "{folder}/marker"}, []),
    ],
)
def test_a_journal_changes_nothing_outside_the_folder(folder, moves, stale):
    build(folder, X, input="in")
    (state := folder / "out/.arrayfeed").mkdir(0o700)
    (folder / "out/link").symlink_to(folder)
    shutil.copy(folder / "out/manifest.json", state / "staged.json")
    moves = {name: path.format(folder=folder) for name, path in moves.items()}
    journal = {"moves": {"manifest.json": ".arrayfeed/staged.json", **moves}, "stale": stale}
    (state / "commit.json").write_text(json.dumps(journal))
    with pytest.raises(UsageError, match="leads out of"):
        build(folder, X, input="in", options={"append": True})
    assert (folder / "marker").read_text() == "mine"
    assert arrayfeed.open(folder / "out").counts == {"train": 4}


@pytest.mark.parametrize("name", ["train", ".arrayfeed", ".arrayfeed/lock"])
def test_a_link_does_not_lead_a_run_out_of_the_folder(folder, name):
    build(folder, X, input="in")
    (link := folder / "out" / name).parent.mkdir(0o700, exist_ok=True)
    if link.exists():
        link.rename(folder / "elsewhere")
    (folder / "elsewhere").mkdir(exist_ok=True)
    link.symlink_to(folder / "elsewhere")
    before = sorted(os.listdir(folder / "elsewhere"))
    np.save(folder / "in/b.npy", np.zeros((4, 2), "f4"))
    with pytest.raises(UsageError, match="leads out of"):
        build(folder, X, input="in", options={"append": True})
    assert sorted(os.listdir(folder / "elsewhere")) == before


def test_unfinished_work_that_came_with_a_copy_is_not_taken_up(tmp_path):
    output = OutputFolder(str(tmp_path / "out"))
    output.begin(Unfinished({}, {}, "work", "staged"))
    assert output.unfinished()
    (tmp_path / "out").rename(tmp_path / "theirs")
    while os.stat(tmp_path).st_ctime_ns == os.stat(tmp_path / "theirs/.arrayfeed/seal").st_ctime_ns:
        os.utime(tmp_path)  # Until the clock has moved on.
    shutil.copytree(tmp_path / "theirs", tmp_path / "out")
    assert output.unfinished() is None


def test_the_work_is_private_and_the_dataset_is_not(folder):
    def read(path):
        [work] = (folder / "scratch").iterdir()
        return {
            "x": [stat.S_IMODE(own.stat().st_mode) for own in (work, folder / "out/.arrayfeed")]
        }

    before = os.umask(0o002)
    try:
        data = build(folder, X, input="in", reader=read, work_dir=folder / "scratch")
    finally:
        os.umask(before)
    assert everything(data)["x"] == [0o700, 0o700]
    assert stat.S_IMODE((folder / "out/train").stat().st_mode) == 0o775


def test_a_work_folder_that_others_can_write_to_is_refused(folder):
    (scratch := folder / "scratch").mkdir()
    scratch.chmod(0o777)
    with pytest.raises(ArrayfeedError, match=r"Other users can write.*\[work_dir\]"):
        build(folder, X, input="in", work_dir=scratch)
    assert build(folder, X, input="in", work_dir=scratch, accept="work_dir", output="a").counts
    scratch.chmod(0o1777)
    assert build(folder, X, input="in", work_dir=scratch, output="b").counts
    (planted := scratch / f".arrayfeed-{OutputFolder(str(folder / 'out')).tag}").mkdir()
    planted.chmod(0o777)
    with pytest.raises(ArrayfeedError, match="Other users can write"):
        build(folder, X, input="in", work_dir=scratch)


def test_a_path_cannot_drive_the_terminal(folder):
    assert "\x1b" not in repr(build(folder, X, input="in", output="a\x1b[2Jb"))

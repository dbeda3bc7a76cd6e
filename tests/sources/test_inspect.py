import h5py
import numpy as np
import pytest
import tensorflow as tf

import arrayfeed
from arrayfeed.cli.inspect.config import suggest_config
from arrayfeed.cli.inspect.tree import describe
from arrayfeed.errors import InputError
from tests.sources.matfiles import cell, save

NOISE = np.random.default_rng(0).normal(size=(20, 4, 3))


def cells(folder, version="v7.3"):
    items = [{"channel": x + 1j, "snr": float(i)} for i, x in enumerate(NOISE)]
    save(folder / "a.mat", version, data=cell(items, (20, 1)), fs=100.0)


def two_files(folder):
    np.save(folder / "images.npy", NOISE)
    np.save(folder / "labels.npy", np.arange(20))


def file_per_sample(folder):
    for number, x in enumerate(NOISE):
        np.save(folder / f"scan_{number}.npy", x)


def archives(folder):
    for count in (4, 7, 9):
        np.savez_compressed(folder / f"{count}.npz", features=NOISE[:count], labels=range(count))


def saved(folder):
    for name in "ab":
        dataset = tf.data.Dataset.from_tensor_slices((NOISE[:10], NOISE[:10, 0]))
        dataset.save(str(folder / name), compression="GZIP")


def paired_folders(folder):
    for name, values in {"x": NOISE, "y": np.arange(20)}.items():
        (folder / name).mkdir()
        for number, x in enumerate(values):
            np.save(folder / name / f"{name}{number}.npy", x)


def trials_last(folder):
    y = np.arange(20.0)[:, None]
    save(folder / "a.mat", "v7", x_train=NOISE.T, y_train=y, x_test=NOISE.T, y_test=y)


def groups(folder):
    with h5py.File(folder / "a.h5", "w") as file:
        for number, x in enumerate(NOISE):
            file[f"trial_{number}/no"], file[f'trial_{number}/a \x1b"#: b'] = x, "text"


def channel_names(folder):
    names = cell(["Fz", "Cz", "Pz", "Oz"], (4, 1))
    save(folder / "a.mat", "v7", X=NOISE, y=np.arange(20.0)[:, None], channels=names)


def images_and_masks(folder):
    for number, x in enumerate(NOISE):
        np.save(folder / f"image_{number}.npy", np.stack([x, x], axis=-1))
        np.save(folder / f"mask_{number}.npy", x > 0)


def class_folders(folder):
    for number, x in enumerate(NOISE):
        (folder / "ab"[number % 2]).mkdir(exist_ok=True)
        np.save(folder / "ab"[number % 2] / f"{number}.npy", x[:, : 2 + number % 2])


def one_is_broken(folder):
    file_per_sample(folder)
    (folder / "scan_20.npy").write_text("<html>")


@pytest.mark.parametrize(
    ("write", "shapes"),
    [
        (cells, {"channel": (4, 3), "snr": ()}),
        (two_files, {"images": (4, 3), "labels": ()}),
        (file_per_sample, {"x": (4, 3)}),
        (archives, {"features": (4, 3), "labels": ()}),
        (saved, {"x_0": (4, 3), "x_1": (3,)}),
        (paired_folders, {"x": (4, 3), "y": ()}),
        (trials_last, {"x_train": (3, 4), "y_train": ()}),
        (groups, {"no": (4, 3), "b": ()}),
        (channel_names, {"X": (4, 3), "y": ()}),
        (images_and_masks, {"image": (4, 3, 2), "mask": (4, 3)}),
        (class_folders, {"x": (4, None)}),
        (one_is_broken, {"x": (4, 3)}),
    ],
)
def test_the_suggested_config_runs_unedited(tmp_path, write, shapes):
    folder = tmp_path / "my données: #1"
    folder.mkdir()
    write(folder)
    config = suggest_config([str(folder)])
    (tmp_path / "config.yaml").write_text(config, encoding="utf-8")
    dataset = arrayfeed.run(tmp_path / "config.yaml", quiet=True)
    assert dataset.counts == {"train": 16, "val": 2, "test": 2}
    assert {name: feature.shape for name, feature in dataset.features.items()} == shapes
    assert all("# guess" in line for line in config.splitlines() if "sample_axis" in line)


def test_the_config_points_to_likely_labels(tmp_path):
    class_folders(tmp_path)
    (tmp_path / "labels.csv").write_text("file,label")
    config = suggest_config([str(tmp_path)])
    assert "{from: folder" in config
    assert f"{{table: {tmp_path}/labels.csv" in config


def lines(*paths):
    return [" ".join(line.split()) for line in describe(list(map(str, paths))).splitlines()]


@pytest.mark.parametrize("version", ["v7", "v7.3"])
def test_the_tree_speaks_matlab(tmp_path, version):
    cells(tmp_path, version)
    heading, *tree = lines(tmp_path / "a.mat")
    assert f"MATLAB {version}," in heading
    assert tree == [
        "data 20×1 cell",
        "{:} 1×1 struct",
        ".channel 4×3 complex double path: data{:}.channel",
        ".snr 1×1 double path: data{:}.snr",
        "fs 1×1 double path: fs",
    ]


def test_a_folder_shows_how_its_files_differ(tmp_path):
    archives(tmp_path)
    np.savez(tmp_path / "odd.npz", features=NOISE.astype("f4"), labels=range(20))
    (tmp_path / "page.npz").write_text("<html>")
    found = lines(tmp_path)
    assert "features float64 (4..9, 4, 3) path: features" in found
    assert found[found.index("odd.npz: NumPy .npz") + 1].startswith("features float32")
    assert "page.npz is an HTML page" in found[-1]


def test_control_characters_are_escaped(tmp_path):
    groups(tmp_path)
    text = describe([str(tmp_path)])
    assert "\x1b" not in text
    assert "path: /trial_*/a \\x1b" in text


def test_a_file_without_anything_to_read(tmp_path):
    np.save(tmp_path / "a.npy", {"a": 1})
    assert "allow_pickle" in describe([str(tmp_path)])
    with pytest.raises(InputError, match="no array"):
        suggest_config([str(tmp_path)])

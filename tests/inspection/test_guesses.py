"""`inspect --config` on the layouts that researchers use. Each config is run as it is printed."""

import re

import h5py
import netCDF4
import numpy as np
import pandas
import pytest
import scipy.signal
import scipy.sparse
import tensorflow as tf
import zarr

import arrayfeed
from arrayfeed.inspection.config import suggest_config
from tests.inspection.test_tree import NOISE, archives, cells, cycles, groups
from tests.sources.matfiles import cell, save, save_objects, struct_array


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def signal(steps, channels):
    return scipy.signal.lfilter([1], [1, -0.95], noise(steps, channels), axis=0)


def classes(*shape, count=4):
    return np.random.default_rng(shape).integers(count, size=shape)


def two_files(folder):
    np.save(folder / "images.npy", NOISE)
    np.save(folder / "labels.npy", np.arange(20))


def file_per_sample(folder):
    for number, x in enumerate(NOISE):
        np.save(folder / f"scan_{number}.npy", x)


def saved(folder):
    for name, own in zip("ab", np.split(NOISE, 2), strict=True):
        dataset = tf.data.Dataset.from_tensor_slices((own, own[:, 0]))
        dataset.save(str(folder / name), compression="GZIP")


def paired_folders(folder):
    for name, values in {"x": NOISE, "y": np.arange(20)}.items():
        (folder / name).mkdir()
        for number, x in enumerate(values):
            np.save(folder / name / f"{name}{number}.npy", x)


def trials_last(folder):
    y = np.arange(20.0)[:, None]
    save(folder / "a.mat", "v7", x_train=NOISE.T, y_train=y, x_test=NOISE.T, y_test=y)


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


def small_side_arrays(folder):
    sides = {"scale": noise(64, 1), "offset": noise(64, 1), "good": classes(1, 64, count=2)}
    save(folder / "a.mat", "v7", data=noise(64, 3000), **sides)


def bands_by_pixels(folder):
    spectra = signal(900, 156).T
    save(folder / "a.mat", "v7", V=spectra, bands=np.arange(156.0), nRow=30.0, nCol=30.0)


def views(folder):
    three = cell([noise(160, width) for width in (6, 25, 9)])
    save(folder / "a.mat", "v7.3", X=three, truth=classes(160, 1).astype(float))


def metadata_beside_the_signal(folder):
    settings = struct_array((1, 16), gain=list(range(16)), low=list(noise(16)), name=["Cz"] * 16)
    comments = cell([f"line {n}" for n in range(300)])
    save(
        folder / "a.mat",
        "v7",
        s={"notes": comments, "channels": settings, "eeg": signal(4096, 16).T},
    )


def train_and_test_files(folder):
    for name, count in (("TRAIN", 30), ("TEST", 12)):
        with h5py.File(folder / f"cats_{name}.h5", "w") as file:
            file[f"{name}_x"], file[f"{name}_y"] = noise(count, 4, 3), classes(count)
            file["list_classes"] = [b"a", b"b", b"c", b"d"]


def split_and_paired_files(folder):
    for name, count in (("train", 30), ("valid", 7), ("test", 12)):
        np.save(folder / f"X_{name}.npy", noise(count, 5))
        np.save(folder / f"y_{name}.npy", noise(count, 2))


def split_and_class_folders(folder):
    for number, x in enumerate(NOISE):
        own = folder / ("testing" if number < 6 else "training") / "ab"[number % 2]
        own.mkdir(parents=True, exist_ok=True)
        np.save(own / f"{'klmnopqrstuvwefgabcd'[number]}.npy", x)


def unmarked_training_variables(folder):
    np.savez(folder / "a.npz", X=noise(30, 5), Y=classes(30), Xte=noise(9, 5), Yte=classes(9))


def held_out_without_labels(folder):
    np.savez(folder / "a.npz", x_train=noise(20, 5), y_train=classes(20), x_test=noise(9, 5))


def two_recordings_of_one_length(folder):
    save(folder / "heart.mat", "v7", ecg=signal(8192, 2))
    save(folder / "motor.mat", "v7", current=signal(8192, 1))
    save(folder / "other.mat", "v7", flow=signal(4000, 1))


def numbered_variables(folder):
    for number in (97, 105, 118):
        own = {f"X{number}_DE_time": noise(8192 + number, 1), f"X{number}RPM": 1700.0 + number}
        save(folder / f"{number}.mat", "v7", **own)


def numbered_variables_in_named_files(folder):
    for number, name in enumerate(("ball", "inner", "outer")):
        own = {
            f"X{number}_{end}_time": noise(8192 + number, 2)[:, [n]]
            for n, end in enumerate(["DE", "FE"])
        }
        save(folder / f"{name}.mat", "v7", **own)


def a_sensor_that_one_file_lacks(folder):
    for number in range(20):
        fan = {} if number == 4 else {f"X{number}_FE": noise(4, 3)}
        save(folder / f"{number}.mat", "v7", **{f"X{number}_DE": NOISE[number]}, **fan)


def a_partner_of_another_type(folder):
    for number, x in enumerate(NOISE):
        np.save(folder / f"image_{number}.npy", x)
        np.savez(folder / f"mask_{number}.npz", mask=x > 0, by="me" if number == 4 else number)


def cube_and_map(folder):
    save(folder / "scene.mat", "v7", scene=noise(20, 20, 20))
    save(folder / "scene_gt.mat", "v7", scene_gt=(np.arange(400) % 4).reshape(20, 20).astype("u1"))


def runs_with_events(folder):
    onsets = np.arange(100.0, 4000, 300)[:, None]
    runs = [
        {"X": signal(steps, 3), "trial": onsets, "y": classes(13, 1), "fs": 250.0}
        for steps in (4096, 4100)
    ]
    rest = {"X": signal(2000, 3), "trial": np.zeros((0, 0)), "y": np.zeros((0, 0)), "fs": 250.0}
    save(folder / "a.mat", "v7", data=cell([rest, *runs]))


def a_label_for_each_step(folder):
    np.savez(folder / "a.npz", emg=noise(6400, 8), stimulus=np.arange(6400) // 400 % 3)


def packed_fields(folder):
    for year in (1, 2):
        with netCDF4.Dataset(folder / f"{year}.nc", "w", format="NETCDF3_CLASSIC") as file:
            for name, length in (("lat", 30), ("lon", 40), ("time", 10)):
                file.createDimension(name, length)
                file.createVariable(name, "f4", (name,))[:] = range(length)
            sst = file.createVariable("sst", "i2", ("lat", "lon", "time"))
            sst.scale_factor, sst[:] = 0.01 * year, noise(30, 40, 10)


def cells_in_a_store(folder):
    group, matrix = zarr.open_group(folder / "a.zarr"), scipy.sparse.csr_array(noise(20, 90))
    for name in ("data", "indices", "indptr"):
        group.create_array(f"X/{name}", data=getattr(matrix, name))
    group["X"].attrs.update({"encoding-type": "csr_matrix", "shape": [20, 90]})
    group.create_array("var/kind", data=classes(90))
    group.create_array("obs/batch", data=classes(20))


def a_table(folder):
    frame = pandas.DataFrame(noise(20, 5), columns=[f"ch {n}/RMS" for n in range(5)])
    frame["state"] = pandas.Categorical(list("ab" * 10))
    save_objects(folder / "a.mat", "v7", t=frame)


def noisy_and_clean(folder):
    for name in ("noisy", "clean"):
        (folder / name).mkdir()
        for number, x in enumerate(NOISE):
            np.save(folder / name / f"{number}.npy", x)


def an_unnamed_target(folder):
    names = ["RUL", *(f"sensor {n}" for n in range(5))]
    save_objects(folder / "a.mat", "v7", t=pandas.DataFrame(noise(20, 6), columns=names))


def numbered_columns(folder):
    with h5py.File(folder / "a.h5", "w") as file:
        for name, column in zip(["price", *(f"f{n}" for n in range(8))], noise(9, 20), strict=True):
            file[name] = column


def ratings_of_trials(folder):
    save(folder / "a.mat", "v7", data=noise(20, 20, 2016), labels=noise(20, 4))


def cells_stored_by_genes(folder):
    matrix = scipy.sparse.csc_array(noise(20, 900))
    with h5py.File(folder / "a.h5ad", "w") as file:
        for name in ("data", "indices", "indptr"):
            file[f"X/{name}"] = getattr(matrix, name)
        file["X"].attrs.update({"encoding-type": "csc_matrix", "shape": [20, 900]})
        file["var/kind"], file["obs/_index"] = classes(900), np.arange(20)


def as_many_genes_as_cells(folder):
    matrix = scipy.sparse.csc_array(noise(20, 20))
    with h5py.File(folder / "a.h5", "w") as file:
        for name in ("data", "indices", "indptr", "shape"):
            file[f"matrix/{name}"] = getattr(matrix, name)
        for name in ("barcodes", "features/id"):
            file[f"matrix/{name}"] = [f"{name} {n}" for n in range(20)]


def numbered_training_files(folder):
    for name in ("train_1", "train_2", "test"):
        np.savez(folder / f"{name}.npz", x=noise(20, 5), y=classes(20))


def batches(folder):
    for name in ("data_batch_1", "data_batch_2", "test_batch"):
        np.savez(folder / f"{name}.npz", x=noise(20, 5), y=classes(20))


def unused_twins(folder):
    own = {"x_train": noise(30, 5), "x_test": noise(9, 5), "w_train": [1, 2], "w_test": [3, 4]}
    np.savez(folder / "a.npz", **own)


def siblings_in_folders(folder):
    for run in range(4):
        (folder / f"run{run}").mkdir()
        for name, shape in {"positions": (4, 3), "velocities": (4, 3), "energy": ()}.items():
            np.save(folder / f"run{run}" / f"{name}.npy", noise(4 + run % 2 * 2, *shape) + run)


def a_folder_for_each_sample(folder):
    for number, x in enumerate(NOISE):
        (folder / f"sim{number}").mkdir()
        np.save(folder / f"sim{number}" / "field.npy", x)
        np.save(folder / f"sim{number}" / "drag.npy", x.sum())


def two_targets_and_the_whole(folder):
    np.save(folder / "X_all.npy", noise(420, 5))
    for name, count in (("train", 30), ("test", 12)):
        np.save(folder / f"X_{name}.npy", noise(count, 5))
        np.save(folder / f"y_{name}_a.npy", noise(count))
        np.save(folder / f"y_{name}_b.npy", -noise(count))


def no_training_files(folder):
    for name, count in (("val", 30), ("test", 12)):
        np.savez(folder / f"{name}.npz", x=noise(count, 5), y=classes(count))


def a_row_for_each_sample(folder):
    np.save(folder / "spectra.npy", NOISE)
    parts = ["Train"] * 11 + ["valid"] * 5 + ["test"] * 4
    pandas.DataFrame({"pH": noise(20), "set": parts}).to_excel(folder / "samples.xlsx", index=False)


def a_row_for_each_file(folder):
    file_per_sample(folder)
    names = [f"scan_{number}" for number in reversed(range(20))]
    rows = {"age": noise(20), "scan": names, "is_test": np.arange(20) < 3}
    pandas.DataFrame(rows).to_csv(folder / "meta.csv", index=False)


def a_table_for_each_split(folder):
    for name, count in (("train", 14), ("test", 6)):
        (folder / name).mkdir()
        for number in range(count):
            np.save(folder / name / f"{number}.npy", noise(count, 4, 3)[number])
        rows = {"id": range(count), "species": np.array(list("abcd"))[classes(count)]}
        pandas.DataFrame(rows).to_csv(folder / f"{name}.csv", index=False)


def actions_between_states(folder):
    for number in range(10):
        steps = 5 + number % 2 * 2
        arrays = {"obs": noise(steps + 1, 6) + number, "actions": noise(steps, 2)}
        np.savez(folder / f"episode_{number}.npz", **arrays)


def a_word_in_the_names(folder):
    for number, x in enumerate(NOISE):
        np.save(folder / f"clip_{['dog', 'rain'][number % 2]}_{number}.npy", x)


def a_digit_in_the_names(folder):
    for number, x in enumerate(NOISE):
        np.save(folder / f"{number % 4}_take_{number}.npy", x)


def a_file_for_each_class(folder):
    for name, count in (("cat", 10), ("dog", 20), ("fish", 30)):
        np.save(folder / f"{name}.npy", noise(count, 4, 3))


def index_files(folder):
    two_files(folder)
    for name, listed in {"train": range(0, 20, 2), "test": [1, 19, 7]}.items():
        np.save(folder / f"idx_{name}.npy", np.array(listed))


def indices_from_matlab(folder):
    lists = {"trainIdx": np.arange(1.0, 16), "testIdx": np.arange(16.0, 21)}
    save(folder / "a.mat", "v7", X=noise(20, 5), y=classes(20, 1), **lists)


def masks_of_several_splits(folder):
    part = np.arange(40).reshape(2, 20) % 5
    masks = {"train_masks": part < 2, "val_masks": part == 2, "test_masks": part == 3}
    np.savez(folder / "a.npz", nodes=noise(20, 5), labels=classes(20), **masks)


def a_table_alone(folder):
    frame = pandas.DataFrame(noise(20, 30), columns=[f"band {n}" for n in range(30)])
    frame.assign(quality=classes(20)).to_parquet(folder / "wines.parquet")


def a_table_without_a_header(folder):
    np.savetxt(folder / "points.txt", np.c_[classes(20), noise(20, 5)])


def working_days(folder):
    days = pandas.bdate_range("2020-01-01", periods=1024).strftime("%d.%m.%Y")
    frame = pandas.DataFrame(signal(1024, 5), days.rename("Tag"), list("abcde"))
    frame.to_csv(folder / "prices.csv", sep=";", decimal=",")


def a_label_in_the_last_column(folder):
    np.save(folder / "a.npy", np.c_[noise(20, 5), classes(20)])


def a_label_for_each_step_of_a_sample(folder):
    np.savez(folder / "a.npz", x=noise(20, 32, 4), y=classes(20, 32))


def clips_within_classes(folder):
    for number in range(40):
        (own := folder / ["wave", "nod"][number % 2] / str(number // 4)).mkdir(
            parents=True, exist_ok=True
        )
        np.save(own / f"{number % 4 // 2}.npy", noise(40, 6)[number])


def a_short_table_for_each_sample(folder):
    for number, x in enumerate(noise(20, 30, 5)):
        np.savetxt(folder / f"{'ab'[number % 2]}_{number}.csv", x, delimiter=",")
    (folder / "columns.txt").write_text("time, x, y, z, force")


def tables_of_views_and_labels(folder):
    for name, count in (("tr", 30), ("te", 12)):
        np.savetxt(folder / f"view_{name}.csv", noise(count, 20), delimiter=",")
        np.savetxt(folder / f"labels_{name}.csv", classes(count, count=2))


def labels_under_pandas_header(folder):
    np.save(folder / "X.npy", NOISE)
    pandas.Series(classes(20)).to_csv(folder / "y.csv", index=False)


def labels_that_start_with_0(folder):
    np.save(folder / "X.npy", NOISE)
    np.savetxt(folder / "y.csv", np.arange(20) // 5, "%d")


def tables_in_class_folders(folder):
    for number, x in enumerate(noise(20, 30, 4)):
        (own := folder / ["walk", "sit"][number % 2]).mkdir(exist_ok=True)
        pandas.DataFrame(x, columns=list("abcd")).assign(e=x[:, 0]).to_csv(own / f"{number}.csv")


def a_sheet_for_each_split(folder):
    with pandas.ExcelWriter(folder / "a.xlsx") as book:
        for name, count in (("train", 30), ("test", 12)):
            frame = pandas.DataFrame(noise(count, 4), columns=list("abcd"))
            frame.assign(label=classes(count)).to_excel(book, sheet_name=name, index=False)


TWENTY = {"train": 16, "val": 2, "test": 2}
IN_TWO = {"in_train": (), "in_test": ()}
FOLDER = "my données: #1"


def guess(tmp_path, write):
    (tmp_path / FOLDER).mkdir()
    write(tmp_path / FOLDER)
    found = suggest_config([str(tmp_path / FOLDER)])
    return found.yaml, "\n".join(found.notes)


def run(tmp_path, config):
    (tmp_path / "config.yaml").write_text(config, encoding="utf-8")
    return arrayfeed.run(tmp_path / "config.yaml", quiet=True, overwrite=True)


@pytest.mark.parametrize(
    ("write", "counts", "shapes"),
    [
        (cells, TWENTY, {"channel": (4, 3), "snr": ()}),
        (two_files, TWENTY, {"images": (4, 3), "labels": ()}),
        (file_per_sample, TWENTY, {"x": (4, 3)}),
        (archives, TWENTY, {"features": (4, 3), "labels": ()}),
        (saved, TWENTY, {"x_0": (4, 3), "x_1": (3,)}),
        (paired_folders, TWENTY, {"x": (4, 3), "y": ()}),
        (trials_last, {"train": 20, "test": 20}, {"x": (3, 4), "y": ()}),
        (groups, TWENTY, {"no": (4, 3)}),
        (channel_names, TWENTY, {"X": (4, 3), "y": ()}),
        (images_and_masks, TWENTY, {"image": (4, 3, 2), "mask": (4, 3)}),
        (class_folders, TWENTY, {"x": (4, None), "class": ()}),
        (one_is_broken, TWENTY, {"x": (4, 3)}),
        (small_side_arrays, 3000, {"data": (64,)}),
        (bands_by_pixels, 900, {"V": (156,)}),
        (views, 160, {"X_1": (6,), "X_2": (25,), "X_3": (9,), "truth": ()}),
        (metadata_beside_the_signal, 32, {"eeg": (128, 16)}),
        (train_and_test_files, {"train": 30, "test": 12}, {"x": (4, 3), "y": ()}),
        (split_and_paired_files, {"train": 30, "val": 7, "test": 12}, {"X": (5,), "y": (2,)}),
        (split_and_class_folders, {"train": 14, "test": 6}, {"x": (4, 3), "class": ()}),
        (unmarked_training_variables, {"train": 30, "test": 9}, {"X": (5,), "Y": ()}),
        (held_out_without_labels, TWENTY, {"x": (5,), "y": ()}),
        (two_recordings_of_one_length, 32, {"ecg": (256, 2), "current": (256, 1)}),
        (numbered_variables, 96, {"X_DE_time": (256, 1), "XRPM": ()}),
        (a_sensor_that_one_file_lacks, TWENTY, {"X_DE": (4, 3)}),
        (a_partner_of_another_type, TWENTY, {"image": (4, 3), "mask": (4, 3)}),
        (cube_and_map, 300, {"scene": (20,), "scene_gt": ()}),
        (runs_with_events, 26, {"X": (256, 3), "y": ()}),
        (a_label_for_each_step, 100, {"emg": (64, 8), "stimulus": ()}),
        (cycles, TWENTY, {"volts": (1, None), "type": (), "capacity": ()}),
        (packed_fields, TWENTY, {"sst": (30, 40)}),
        (cells_in_a_store, TWENTY, {"X": (90,), "batch": ()}),
        (a_table, TWENTY, {"x": (5,), "state": ()}),
        (an_unnamed_target, TWENTY, {"RUL": (), "x": (5,)}),
        (numbered_columns, TWENTY, {"x": (8,), "price": ()}),
        (ratings_of_trials, TWENTY, {"data": (20, 2016), "labels": (4,)}),
        (cells_stored_by_genes, TWENTY, {"X": (900,)}),
        (numbered_training_files, {"train": 40, "test": 20}, {"x": (5,), "y": ()}),
        (siblings_in_folders, 20, {"positions": (4, 3), "velocities": (4, 3), "energy": ()}),
        (a_folder_for_each_sample, TWENTY, {"field": (4, 3), "drag": ()}),
        (two_targets_and_the_whole, {"train": 30, "test": 12}, {"X": (5,), "y_a": (), "y_b": ()}),
        (no_training_files, {"val": 30, "test": 12}, {"x": (5,), "y": ()}),
        (
            a_row_for_each_sample,
            {"train": 11, "val": 5, "test": 4},
            {"spectra": (4, 3), "pH": (), "set": ()},
        ),
        (a_row_for_each_file, {"train": 17, "test": 3}, {"x": (4, 3), "age": (), "is_test": ()}),
        (a_table_for_each_split, {"train": 14, "test": 6}, {"x": (4, 3), "species": ()}),
        (actions_between_states, 60, {"obs": (6,), "actions": (2,)}),
        (a_word_in_the_names, TWENTY, {"x": (4, 3), "class": ()}),
        (a_digit_in_the_names, TWENTY, {"x": (4, 3), "class": ()}),
        (a_file_for_each_class, 60, {"x": (4, 3), "class": ()}),
        (index_files, {"train": 10, "test": 3}, {"images": (4, 3), "labels": (), **IN_TWO}),
        (indices_from_matlab, {"train": 15, "test": 5}, {"X": (5,), "y": (), **IN_TWO}),
        (
            masks_of_several_splits,
            {"train": 8, "val": 4, "test": 4},
            {"nodes": (5,), "labels": (), "in_val": (), **IN_TWO},
        ),
        (a_table_alone, TWENTY, {"x": (30,), "quality": ()}),
        (a_table_without_a_header, TWENTY, {"x": (5,), "y": ()}),
        (working_days, 931, {"x": (32, 5)}),
        (a_label_in_the_last_column, TWENTY, {"x": (5,), "y": ()}),
        (a_label_for_each_step_of_a_sample, TWENTY, {"x": (32, 4), "y": (32,)}),
        (a_short_table_for_each_sample, TWENTY, {"x": (30, 5), "class": ()}),
        (tables_of_views_and_labels, {"train": 30, "test": 12}, {"x": (20,), "y": ()}),
        (labels_under_pandas_header, TWENTY, {"X": (4, 3), "y": ()}),
        (labels_that_start_with_0, TWENTY, {"X": (4, 3), "y": ()}),
        (tables_in_class_folders, TWENTY, {"x": (30, 4), "e": (30,), "class": ()}),
        (a_sheet_for_each_split, {"train": 30, "test": 12}, {"x": (4,), "label": ()}),
        (
            numbered_variables_in_named_files,
            96,
            {"X_DE_time": (256, 1), "X_FE_time": (256, 1), "class": ()},
        ),
        (noisy_and_clean, TWENTY, {"noisy": (4, 3), "clean": (4, 3)}),
    ],
)
def test_the_suggested_config_runs_unedited(tmp_path, write, counts, shapes):
    config, _ = guess(tmp_path, write)
    data = run(tmp_path, config)
    assert {name: feature.shape for name, feature in data.features.items()} == shapes, config
    assert counts == (data.counts if isinstance(counts, dict) else sum(data.counts.values()))
    assert all("# guess" in line for line in config.splitlines() if "sample_axis" in line)
    assert "decode" not in config


def test_barcodes_name_the_columns_of_a_square_matrix(tmp_path):
    config, notes = guess(tmp_path, as_many_genes_as_cells)
    sample = run(tmp_path, config).arrays("train", with_index=True)[0]
    np.testing.assert_array_equal(sample["matrix"], noise(20, 20)[:, sample["_index"]])
    assert sample["barcodes"] == f"barcodes {sample['_index']}" and not notes


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (two_recordings_of_one_length, "1 file (other.mat)"),
        (one_is_broken, "scan_20.npy is an HTML page"),
        (held_out_without_labels, "Left out: the split test"),
        (batches, "Pooled with the rest: test_batch.npz"),
    ],
)
def test_what_is_left_out_is_said(tmp_path, write, words):
    config, notes = guess(tmp_path, write)
    assert words in config and words in notes


def test_each_file_gets_its_own_row_and_each_step_its_own_state(tmp_path):
    data = run(tmp_path, guess(tmp_path, a_row_for_each_file)[0])
    for sample in data.arrays("test", with_index=True):
        assert sample["age"] == noise(20)[19 - sample["_index"]] and sample["_index"] >= 17
    data = run(tmp_path / "out", guess(tmp_path / "out", actions_between_states)[0])
    [batch] = data.read(tmp_path / "out" / FOLDER / "episode_0.npz")
    np.testing.assert_array_equal(batch["obs"], noise(6, 6)[:5])
    np.testing.assert_array_equal(batch["actions"], noise(5, 2))


def test_a_table_that_names_no_files_is_not_offered_for_them(tmp_path):
    def write(folder):
        file_per_sample(folder)
        (folder / "settings.csv").write_text("gain,mode\n2.5,fast\n3.5,slow\n")

    config, notes = guess(tmp_path, write)
    assert "table" not in config.partition("features")[2] and "1 file (settings.csv)" in notes


def test_python_gets_the_tree_and_a_config_that_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a_row_for_each_sample(tmp_path)
    found = arrayfeed.inspect(tmp_path)
    assert "samples.xlsx: workbook" in found.tree and "path: pH" in found.tree
    assert "# guess" in found.yaml and not found.notes
    assert arrayfeed.run(found.config, quiet=True).counts == {"train": 11, "val": 5, "test": 4}
    with pytest.raises(arrayfeed.ArrayfeedError, match="does not exist"):
        arrayfeed.inspect(tmp_path / "nothing")


def test_an_unused_array_is_named_for_each_split(tmp_path):
    config, _ = guess(tmp_path, unused_twins)
    assert re.findall(r"left out: (\w+)", config) == ["w_train", "w_test"]


def test_a_reading_that_is_about_as_likely_is_a_comment_that_runs(tmp_path):
    config, notes = guess(tmp_path, lambda folder: save(folder / "a.mat", "v7", X=noise(40, 50)))
    assert "About as likely: samples along axis 0 of X" in notes
    other = config.partition("in place of all the above")[2].splitlines()[1:]
    assert run(tmp_path, config).features["X"].shape == (40,)
    assert run(tmp_path, "\n".join(line[2:] for line in other)).features["X"].shape == (50,)
    assert not guess(tmp_path / "out", two_files)[1]


def test_apply_spells_the_split_as_the_dataset_did(tmp_path):
    data = run(tmp_path, guess(tmp_path, unmarked_training_variables)[0])
    [batch] = data.read(tmp_path / FOLDER / "a.npz")
    np.testing.assert_array_equal(batch["X"], noise(9, 5))


def test_a_factor_in_plain_hdf5_is_not_guessed_to_multiply(tmp_path):
    def write(folder):
        with h5py.File(folder / "a.h5", "w") as file:
            file["angle"] = np.full((300, 20), 750, "u2")
            file["angle"].attrs["scale_factor"] = 100.0

    config, _ = guess(tmp_path, write)
    assert "decode: false  # guess" in config
    assert run(tmp_path, config).arrays("train")[0]["angle"].max() == 750


def test_variables_that_only_carry_attributes_are_left_out(tmp_path):
    def write(folder):
        with netCDF4.Dataset(folder / "a.nc", "w") as file:
            file.createDimension("y", 12), file.createDimension("x", 12)
            file.createVariable("crs", "i4"), file.createVariable("extent", "f4")
            file.createVariable("height", "f4", ("y", "x"))[:] = np.eye(12)

    assert list(run(tmp_path, guess(tmp_path, write)[0]).features) == ["height"]


def episodes(folder, **arrays):
    state = signal(3000, 5)
    np.savez(folder / "a.npz", state=state, action=np.rint(100 + 9 * state[:, :2]), **arrays)


def episodes_with_ends(folder):
    episodes(folder, episode_ends=np.arange(100, 3001, 100))


def episodes_with_ids(folder):
    episodes(folder, episode_index=np.arange(3000) // 100)


def donors(folder):
    np.savez(folder / "a.npz", x=noise(600, 9), y=classes(600), donor_id=classes(600, count=12))


def subjects_in_a_signal(folder):
    np.savez(folder / "a.npz", emg=signal(48000, 4), subject=np.arange(48000) // 4000, fs=200)


def yearly_files(folder):
    for name, year in zip("cab", range(3), strict=True):
        with netCDF4.Dataset(folder / f"{name}.nc", "w") as file:
            file.createDimension("time", 8760)
            file.createVariable("time", "f8", ["time"])[:] = np.arange(8760)
            file["time"].units = f"hours since {2001 + year}-01-01"
            file.createVariable("load", "f8", ["time"])[:] = signal(8760 + year, 1)[:8760, 0]


def months_with_dates(folder):
    for month, name in enumerate(["jan", "feb", "mar"], 1):
        days = np.datetime64(f"2021-0{month}-01") + np.arange(28)
        np.savez(folder / f"{name}.npz", field=noise(28, 4, 6 + month)[..., :6], date=days)


def slices_named_by_patient(folder):
    for n in range(40):
        np.save(folder / f"case{n // 4:04}_slice{n % 4}.npy", noise(40, 6, 6)[n])


def few_volumes(folder):
    for number in range(4):
        np.savez(
            folder / f"{number}.npz",
            x=noise(30 + number, 6, 6),
            y=classes(30 + number),
            age=50.5 + number,
        )


def repeated_rows(folder):
    np.savez(folder / "a.npz", x=noise(300, 9)[classes(600, count=300)], y=classes(600))


def one_smooth_stack(folder):
    np.save(folder / "a.npy", signal(200, 144).reshape(200, 12, 12))


@pytest.mark.parametrize(
    ("write", "printed", "method"),
    [
        (episodes_with_ends, "recordings: {ends: episode_ends}", "exact, by recording"),
        (episodes_with_ids, "recordings: {by: episode_index}", "exact, by recording"),
        (donors, "group_by: donor_id", "exact, by donor_id"),
        (subjects_in_a_signal, "recordings: {by: subject}", "exact, by subject"),
        (yearly_files, "window:", "ordered in time, since"),
        (months_with_dates, "time: date", "ordered in time"),
        (slices_named_by_patient, "group_by: subject", "exact, by subject"),
        (clips_within_classes, "group_by: groups", "exact, by groups"),
        (repeated_rows, "group_by: x", "exact, by x"),
        (few_volumes, "group_by: file", "exact, by file"),
        (one_smooth_stack, "method: ordered", "ordered"),
    ],
)
def test_the_suggested_split_keeps_together_what_belongs_together(tmp_path, write, printed, method):
    config = guess(tmp_path, write)[0].partition("# About as likely, in place")[0]
    assert printed in config and "stratify_by" not in config, config
    assert run(tmp_path, config).manifest.split_method.startswith(method), config


def test_a_dated_series_gets_a_window_at_every_step_and_is_stored_once(tmp_path):
    data = run(tmp_path, guess(tmp_path, working_days)[0])
    assert data.manifest.store == "recordings"
    starts = data.arrays("train", with_origin=True, order="input")[:]["_start"]
    assert starts.ravel().tolist() == list(range(data.counts["train"]))


def one_table_lacks(column):
    def write(folder):
        for number in range(4):
            frame = pandas.DataFrame(noise(20 + number, 2), columns=["a", "b"])
            extra = {column: classes(len(frame))} if number else {}
            frame.assign(**extra).to_csv(folder / f"{number}.csv", index=False)

    return write


def a_row_of_units(folder):
    (folder / "a.csv").write_text("n,lead\n,(mV)\n" + "".join(f"{n**2},0.{n}\n" for n in range(30)))


def types_that_differ(folder):
    for number, dtype in enumerate([bool, float]):
        columns = dict(zip("wxz", noise(3, 20 + number), strict=True))
        columns["b"] = classes(20 + number).astype(dtype)
        pandas.DataFrame(columns).to_parquet(folder / f"{number}.parquet")


@pytest.mark.parametrize(
    ("write", "note"),
    [
        (one_table_lacks("fault"), "only some files have them: fault."),
        (a_row_of_units, "their cells are unclear: lead."),
        (types_that_differ, "does not run with all of them: b."),
    ],
)
def test_a_column_is_not_left_out_without_a_note(tmp_path, write, note):
    assert note in guess(tmp_path, write)[1]


def test_a_table_without_the_label_is_left_out_and_not_the_label(tmp_path):
    config, notes = guess(tmp_path, one_table_lacks("label"))
    assert "1 file (0.csv)" in notes
    data = run(tmp_path, config)
    assert "label" in data.features and sum(data.counts.values()) == 21 + 22 + 23

"""`module`, and the loaders under a DataLoader."""

import copy
import gc
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn
from torch.utils.data import ConcatDataset, DataLoader, Dataset, IterableDataset

import arrayfeed

ROOT = Path(__file__).parents[3]
ANY_BATCH = ({0: torch.export.Dim.DYNAMIC},)


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def model(data):
    """With the mean of an image as its network."""
    torch.manual_seed(0)
    network = [nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(1, 1)]
    return nn.Sequential(data.module("image"), *network, data.module("level", inverse=True)).eval()


def test_a_loss_in_physical_units_has_its_true_gradient(data):
    [scaler] = data.statistics["fitted"]["level"]
    scaled = torch.tensor([[0.5]], requires_grad=True)
    data.inverse({"level": scaled})["level"].sum().backward()
    level = 10 ** ((0.5 * scaler["iqr"] + scaler["median"]) / 10)
    assert scaled.grad.item() == pytest.approx(level * np.log(10) * scaler["iqr"] / 10, rel=1e-6)


def test_a_module_is_saved_whole(model, raw, tmp_path):
    image = torch.tensor(raw["image"][:5])
    torch.save((model, image, model(image).detach()), tmp_path / "model.pt")
    code = """if True:
        import sys, torch
        model, image, expected = torch.load(sys.argv[1], weights_only=False)
        assert torch.equal(model(image), expected)
    """
    python("-c", code, tmp_path / "model.pt")
    assert torch.equal(copy.deepcopy(model)(image), model(image))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.float16])
def test_to_changes_what_a_module_gives_and_not_its_constants(data, raw, expected, dtype):
    module = data.module("image").to(dtype)
    found, exact = module(torch.tensor(raw["image"])), torch.tensor(expected()["image"])
    torch.testing.assert_close(found, exact.float().to(dtype))
    torch.testing.assert_close(module.float()(torch.tensor(raw["image"])), exact.float())


def test_results_stay_on_the_callers_device(chains, model, raw):
    """`meta` is the one other device that every machine has, and it refuses tensors of the CPU."""
    assert model.to("meta")(torch.tensor(raw["image"]).to("meta")).is_meta
    given = {name: torch.tensor(s[0][None]).to("meta") for name, s in chains.raw.items()}
    assert all(found.is_meta for found in chains.data.transform(given).values())


def test_an_exported_model_takes_a_whole_image(model, raw, tmp_path):
    any_size = (dict.fromkeys(range(3), torch.export.Dim.DYNAMIC),)
    example = (torch.tensor(raw["image"][:2]),)
    whole = torch.tensor(raw["image"][:36].reshape(3, 12, 16, 3))
    exported = torch.export.export(model[0], example, dynamic_shapes=any_size)
    expected = model[0](whole.reshape(36, 4, 4, 3)).reshape(whole.shape)
    torch.testing.assert_close(exported.module()(whole), expected)
    torch.testing.assert_close(model[0](whole), expected)
    with pytest.raises(arrayfeed.ArrayfeedError, match=r"steps allow \[batch, \?, \?, 3\]"):
        model(whole[..., :2])


def in_onnx(module, values, path):
    example = (torch.tensor(values),)
    torch.onnx.export(module.eval(), example, path, dynamic_shapes=ANY_BATCH, verbose=False)
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {session.get_inputs()[0].name: values})[0]


def test_every_chain_survives_export(chains):
    names = list(chains.raw)
    given = {name: torch.tensor(np.stack([chains.raw[name][0]] * 2)) for name in names}
    sizes = (dict.fromkeys(names, ANY_BATCH[0]),)
    exported = torch.export.export(chains.data.module(*names), (given,), dynamic_shapes=sizes)
    for name, found in exported.module()(given).items():
        stored = chains.stored[name][0]
        np.testing.assert_allclose(found[1], stored, 0, 2e-7 * abs(stored).max(), err_msg=name)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_numeric_chains_give_their_values_in_onnx(chains, dtype, tmp_path):
    names = chains.convertible("vocabulary", "complex", "fft", "ifft", "rfft", "stft")
    names += ["log_mel"]
    given = {name: np.stack([chains.raw[name][0]] * 2) for name in names}
    module = chains.data.module(*names, dtype=dtype).eval()
    example = ({name: torch.tensor(values) for name, values in given.items()},)
    path = tmp_path / "model.onnx"
    torch.onnx.export(module, (), path, kwargs={"inputs": example[0]}, verbose=False)
    session = onnxruntime.InferenceSession(path)
    feeds = dict(zip((port.name for port in session.get_inputs()), given.values(), strict=True))
    for name, found in zip(names, session.run(None, feeds), strict=True):
        stored = chains.stored[name][0]
        np.testing.assert_allclose(found[1], stored, 0, 3e-5 * abs(stored).max(), err_msg=name)


def test_a_whole_model_answers_in_physical_units_in_onnx(data, raw, tmp_path):
    torch.manual_seed(0)
    undo = data.module("level", inverse=True)
    model = nn.Sequential(data.module("image"), nn.Flatten(), nn.Linear(48, 1), undo)
    found = in_onnx(model, raw["image"][:7], tmp_path / "model.onnx")
    np.testing.assert_allclose(found, model(torch.tensor(raw["image"][:7])).detach(), rtol=1e-5)


def test_an_unknown_label_stops_an_exported_model_too(data):
    module = data.module("code")
    with pytest.raises(arrayfeed.ArrayfeedError, match=r"sample 1 .* label 4 is not in"):
        module(torch.tensor([3, 4]))
    exported = torch.export.export(module, (torch.tensor([3, 11]),)).module()
    assert exported(torch.tensor([7, 3])).tolist() == [[0, 1, 0], [1, 0, 0]]
    with pytest.raises(RuntimeError, match="cannot take this label"):
        exported(torch.tensor([3, 4]))


def test_text_comes_back_in_numpy_and_cannot_be_in_a_module(data):
    assert data.inverse({"kind": torch.tensor([2, 0])})["kind"].tolist() == ["émeu", "dog"]
    with pytest.raises(arrayfeed.ArrayfeedError, match=r"is text.*classes"):
        data.module("kind", inverse=True)


def test_a_signal_that_float32_has_rounded_away_is_refused(data, raw):
    seconds = torch.tensor(raw["seconds"])
    assert data.module("seconds")(seconds).std() == pytest.approx(1, abs=0.1)
    for call in (data.module("seconds"), lambda values: data.transform({"seconds": values})):
        with pytest.raises(arrayfeed.ArrayfeedError, match="varies too little"):
            call(seconds.float())
        with pytest.raises(arrayfeed.ArrayfeedError, match="varies too little"):
            call(list(seconds.float()))
    with pytest.raises(arrayfeed.ArrayfeedError, match="Leave out `dtype`"):
        data.module("faint", dtype="float32")


def as_lists(batches):
    return [np.asarray(batch).tolist() for batch in batches]


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.parametrize("persistent", [False, True])
def test_workers_give_each_batch_once_in_order_and_each_pass_anew(data, start, persistent):
    options = {"shuffle": True, "x": "_index", "buffer_mb": 0.01}
    batches = data.fold(1).batches("train", 7, **options)
    loader = DataLoader(
        batches, None, num_workers=2, multiprocessing_context=start, persistent_workers=persistent
    )
    for epoch in range(2):
        torch.manual_seed(0)  # So the workers' seeds do not tell the passes apart.
        expected = as_lists(data.fold(1).batches("train", 7, epoch=epoch, **options))
        assert as_lists(loader) == expected
        assert len(loader) == len(expected)
    del loader, batches
    gc.collect()
    assert not list(Path(tempfile.gettempdir()).glob("arrayfeed-epochs-*"))


def test_workers_cut_and_crop_recordings(folder):
    data, series = arrayfeed.open(folder / "recordings"), np.load(folder / "series.npy")
    scaled = (series - series.mean()) / series.std()
    batches = data.batches("train", 32, shuffle=True, crop={"x": [5]}, with_origin=True)
    shifts = {}
    for batch in DataLoader(batches, None, num_workers=2):
        for crop, start in zip(batch["x"].numpy(), batch["_start"].ravel().tolist(), strict=True):
            boxes = np.stack([scaled[start + n :][:5] for n in range(16)])
            [shifts[start]] = np.flatnonzero(abs(boxes - crop).max((1, 2)) < 1e-5)
    assert sorted(shifts) == list(range(481)) and len(set(shifts.values())) == 16


def test_predict_takes_a_models_tensors(folder):
    data, path = arrayfeed.open(folder / "recordings"), folder / "series.npy"
    gain = nn.Parameter(torch.ones(()))
    [result] = data.predict(lambda x: gain * torch.as_tensor(x), path, x="x", y="x", stride=10)
    np.testing.assert_allclose(result.values, np.load(path), rtol=1e-6)


def test_a_pass_that_is_left_open_does_not_disturb_the_next(data):
    batches = data.batches("train", 7, shuffle=True, x="_index")
    left_open = iter(DataLoader(batches, None, num_workers=3))
    found = as_lists(DataLoader(batches, None, num_workers=2))
    orders = [as_lists(data.batches("train", 7, shuffle=True, x="_index", epoch=n)) for n in (0, 1)]
    assert sorted([as_lists(left_open), found]) == sorted(orders)


def test_passes_with_and_without_workers_share_one_count(data):
    batches = data.batches("train", 7, shuffle=True, x="_index")
    loader = DataLoader(batches, None, num_workers=2, persistent_workers=True)
    for epoch, source in enumerate([loader, batches, loader, batches]):
        expected = data.batches("train", 7, shuffle=True, x="_index", epoch=epoch)
        assert as_lists(source) == as_lists(expected)


def test_a_dataset_of_the_users_gets_each_sample_once(data):
    made_before = data.batches("train", 7, x="_index")

    class Wraps(IterableDataset):
        def __iter__(self):
            return iter(made_before)

    class Divides(IterableDataset):
        def __iter__(self):
            worker = torch.utils.data.get_worker_info().id
            return iter(data.batches("train", 7, x="_index", worker=worker, workers=2))

    for dataset, count in ((Wraps(), 403), (Divides(), 402)):
        found = torch.cat(list(DataLoader(dataset, None, num_workers=2))).tolist()
        assert len(found) == len(set(found)) == count


def test_tensors_get_the_checks_that_arrays_get(data, chains):
    arrays = data.arrays("train")
    assert len(arrays + arrays) == 806
    with pytest.raises(arrayfeed.ArrayfeedError, match="For a mask"):
        arrays[torch.arange(403) > 400]
    given = {"within": torch.ones(1, 9, 3), "alike": torch.ones(4, 12, 3)}
    with pytest.raises(arrayfeed.ArrayfeedError, match="as many samples"):
        chains.data.module("alike")(given)
    samples = tuple(map(torch.tensor, chains.raw["within"][:3]))
    assert torch.is_tensor(chains.data.transform({"within": samples})["within"][2])


def test_a_nan_spoils_no_gradient_of_its_sample(chains):
    values = torch.tensor(chains.raw["gaps"], requires_grad=True)
    chains.data.transform({"gaps": values})["gaps"].pow(3).sum().backward()
    assert values.isnan().any() and values.grad.isfinite().all() and values.grad.any()


def test_workers_resume_balance_pad_and_apply_a_folds_steps(data, chains, expected):
    options = {"shuffle": True, "epoch": 3, "step": 2, "balance": "kind", "worker": 1, "workers": 2}
    batches = data.fold(0).batches("train", 9, x=["image", "kind"], y="_index", **options)
    scaled, indexes = expected(data.fold(0))["image"], []
    for x, index in DataLoader(batches, None, num_workers=3):
        np.testing.assert_allclose(x["image"], scaled[index.numpy()], atol=1e-6)
        indexes.append(index)
    assert as_lists(indexes) == as_lists(index for _, index in batches)
    padded = chains.data.batches("train", 4, features="within", order="input")
    for number, batch in enumerate(DataLoader(padded, None, num_workers=2)):
        length, stored = batch["within/shape"][0, 0], chains.stored["within"][4 * number]
        np.testing.assert_array_equal(batch["within"][0, :length], stored)
        assert not batch["within"][0, length:].any()


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.filterwarnings("error:The given NumPy array is not writable")
def test_arrays_is_a_dataset_that_applies_the_steps(data, expected, start):
    arrays = data.fold(0).arrays("val", x="image", y="_index")
    assert isinstance(arrays, Dataset)
    assert len(pickle.loads(pickle.dumps(arrays))) == len(arrays)
    twice = ConcatDataset([arrays, arrays])
    [(image, index)] = DataLoader(twice, 999, True, num_workers=2, multiprocessing_context=start)
    assert set(np.unique(index, return_counts=True)[1]) == {2}
    np.testing.assert_allclose(image, expected(data.fold(0))["image"][index], atol=1e-6)


def test_the_loaders_pass_a_type_checker(tmp_path):
    (tmp_path / "use.py").write_text(
        "import arrayfeed\n"
        "from torch.utils.data import DataLoader\n"
        "data = arrayfeed.open('out')\n"
        "DataLoader(data.arrays('train'), 64), DataLoader(data.batches('train', 64), None)\n"
        "arrayfeed.nonsense  # type: ignore[attr-defined]\n"
        "data.arrays('train').nonsense  # type: ignore[attr-defined]\n"
    )
    python("-m", "mypy", "--warn-unused-ignores", "use.py", cwd=tmp_path)


RANK = """
import sys
import arrayfeed

rank = int(sys.argv[1])
data = arrayfeed.open(sys.argv[2]).fold(0)
batches = data.batches("train", 8, shuffle=True, x="image", y="_index", worker=rank, workers=2)

import torch  # After the batches were made, which must not matter.
from torch import distributed, nn

distributed.init_process_group("gloo", f"file://{sys.argv[3]}", rank=rank, world_size=2)
model = nn.parallel.DistributedDataParallel(nn.Linear(48, 1))
seen = []
for image, index in torch.utils.data.DataLoader(batches, None, num_workers=2):
    model(image.flatten(1)).sum().backward()  # It would hang if a rank had a batch more.
    seen += index.tolist()
everyone = [None, None]
distributed.all_gather_object(everyone, seen)
assert len(set(everyone[0] + everyone[1])) == 2 * len(seen) == data.counts["train"] // 2 * 2
distributed.destroy_process_group()
"""


def test_two_ranks_train_on_disjoint_halves(data, tmp_path):
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    arguments = [data.path, str(tmp_path / "rendezvous")]
    ranks = [
        subprocess.Popen([sys.executable, "-c", RANK, str(rank), *arguments], env=loopback)
        for rank in range(2)
    ]
    try:
        assert [rank.wait(120) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


def test_the_example_answers_for_a_new_file_in_physical_units(folder, tmp_path):
    options = ["--x", "image", "--y", "level", "--new", folder / "new.npz"]
    printed = python(ROOT / "examples/train_torch.py", folder / "folds", *options, cwd=tmp_path)
    found = [float(line.split()[1]) for line in printed.splitlines() if line.startswith("level")]
    assert printed.count("Fold") == 2
    np.testing.assert_allclose(found, np.load(folder / "new.npz")["level"], rtol=0.05)

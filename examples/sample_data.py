"""Write sample data for the configs in configs/.

    python examples/sample_data.py w1 w3            small, into data/
    python examples/sample_data.py --scale 1        all six at full size, about 5 GB

The values are seeded. Those of w1, w2 and w4 carry a signal that a model can learn.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np

SMALL = 0.02


def w1(folder: Path, scale: float) -> None:
    """30,000 MATLAB structs in a v7.3 cell array: a fading radio channel and its SNR in dB."""
    rng = np.random.default_rng(11)
    path = folder / "dataset.mat"
    antennas, carriers = np.ogrid[:64, :32]
    with h5py.File(path, "w", userblock_size=512) as file:
        cells = np.empty((1, _scaled(30_000, scale)), h5py.ref_dtype)
        for number in range(cells.size):
            snr = rng.uniform(-5, 20)
            angle, delay = rng.uniform(0, 0.4, 2)
            wave = 10 ** (snr / 20) * np.exp(1j * (angle * antennas + delay * carriers))
            channel = wave + rng.normal(size=(64, 32)) + 1j * rng.normal(size=(64, 32))
            struct = file.create_group(f"#refs#/{number}")
            # MATLAB stores its axes in reverse, and complex numbers as a pair of fields.
            struct["channel"] = channel.T.copy().view([("real", "f8"), ("imag", "f8")])
            struct["snr"] = [[snr]]
            for node in struct.values():
                node.attrs["MATLAB_class"] = np.bytes_("double")
            struct.attrs["MATLAB_class"] = np.bytes_("struct")
            cells[0, number] = struct.ref
        file["data"] = cells
        file["data"].attrs["MATLAB_class"] = np.bytes_("cell")
    with path.open("r+b") as header:
        header.write(b"MATLAB 7.3 MAT-file, written by arrayfeed".ljust(124) + b"\0\2IM")


def w2(folder: Path, scale: float) -> None:
    """600,000 images, sorted by class. A class is the height of a bright bar."""
    rng = np.random.default_rng(12)
    count = _scaled(600_000, scale)
    labels = (np.arange(count) * 10 // count).astype(np.uint8)
    images = rng.integers(0, 192, (count, 28, 28), np.uint8)
    images[np.arange(count), 4 + 2 * labels] += 64
    np.save(folder / "images.npy", images)
    np.save(folder / "labels.npy", labels)


def w3(folder: Path, scale: float) -> None:
    """6,500 files, each a radar image: speckle over a bright patch."""
    rng = np.random.default_rng(13)
    rows, columns = np.ogrid[:256, :256]
    for number in range(_scaled(6_500, scale)):
        row, column = rng.uniform(40, 216, 2)
        patch = 50 + 2000 * np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / 1200)
        speckle = rng.standard_exponential((256, 256), np.float32)
        np.save(folder / f"scan_{number}.npy", patch.astype(np.float32) * speckle)


def w4(folder: Path, scale: float) -> None:
    """100 compressed archives of up to 400 colour images. A class is a shade of red."""
    rng = np.random.default_rng(14)
    for number in range(_scaled(100, scale, least=3)):
        labels = rng.integers(0, 10, rng.integers(1, 400))
        features = rng.integers(0, 32, (len(labels), 64, 64, 3)).astype(np.float32)
        features[..., 0] += labels[:, None, None]
        np.savez_compressed(folder / f"part_{number}.npz", features=features, labels=labels)


def w5(folder: Path, scale: float) -> None:
    """10 saved tf.data datasets, each of 200 to 800 pairs with a long float64 target."""
    import tensorflow as tf

    rng = np.random.default_rng(15)
    folders = _scaled(10, scale, least=2)
    for number in range(folders):
        count = _scaled(int(rng.integers(200, 800)), 10 * scale / folders)
        pairs = (
            rng.normal(3, 2, (count, 32, 27)).astype(np.float32),
            rng.normal(size=(count, 20_000)),
        )
        saved = str(folder / f"run_{number}.dataset")
        tf.data.Dataset.from_tensor_slices(pairs).save(saved, compression="GZIP")


def speech(folder: Path, scale: float) -> None:
    """8,000 clips of one to seven seconds at 16 kHz, each a chirp in noise."""
    rng = np.random.default_rng(16)
    for number in range(_scaled(8_000, scale)):
        seconds = np.arange(rng.integers(16_000, 112_000)) / 16_000
        chirp = 8000 * np.sin(2 * np.pi * rng.uniform(100, 500) * seconds * (1 + seconds))
        clip = chirp + 500 * rng.standard_normal(len(seconds), np.float32)
        np.save(folder / f"clip_{number}.npy", clip.astype(np.int16))


def _scaled(count: int, scale: float, least: int = 10) -> int:
    return max(least, round(count * scale))


WORKLOADS = {make.__name__: make for make in (w1, w2, w3, w4, w5, speech)}


def write(name: str, parent: Path, scale: float = SMALL) -> Path:
    """Write one workload into a folder of its name, unless that is there already."""
    folder = parent / name
    if not folder.exists():
        # An interrupted attempt must not be taken for the whole workload.
        with TemporaryDirectory(dir=_made(parent), prefix=".") as scratch:
            WORKLOADS[name](_made(Path(scratch, name)), scale)
            Path(scratch, name).rename(folder)
    return folder


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description="Write sample data for the configs in configs/.")
    parser.add_argument("names", nargs="*", metavar="w1 ... w5, speech", help="default: all")
    parser.add_argument("--scale", type=float, default=SMALL, help="1 is full size")
    parser.add_argument("--into", type=Path, default=Path(__file__).parent.parent / "data")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(WORKLOADS):
        parser.error(f"no workload {unknown.pop()}; there are {', '.join(WORKLOADS)}")
    for name in arguments.names or WORKLOADS:
        kept = (arguments.into / name).exists()
        print("Kept" if kept else "Wrote", write(name, arguments.into, arguments.scale))


if __name__ == "__main__":
    main()

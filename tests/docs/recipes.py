"""The recipes of docs/recipes/, and the inputs of the two that also run on Flink."""

import re

import numpy as np
from scipy.io import savemat, wavfile

from tests.docs.pages import fences
from tests.support import ROOT

_FENCES = [fence for page in sorted(ROOT.glob("docs/recipes/*.md")) for fence in fences(page)]
RECIPES = [text for language, text in _FENCES if language == "yaml"]
CODE = [text for language, text in _FENCES if language in ("py", "python")]


def write_recipe(folder, output):
    """The config that writes `out/OUTPUT`, and its reader."""
    [recipe] = [text for text in RECIPES if f"output: out/{output}\n" in text]
    for file, name in re.findall(r"reader: (.+):(.+)", recipe):
        (folder / file).write_text(*(code for code in CODE if f"def {name}(" in code))
    (folder / "config.yaml").write_text(recipe)
    return folder / "config.yaml"


def write_deap(folder, rng):
    (folder / "deap").mkdir()
    data, labels = rng.normal(size=(3, 5, 4, 700)), rng.uniform(1, 9, (3, 5, 4))
    for n in range(3):
        arrays = {"data": data[n], "labels": labels[n]}
        savemat(folder / f"deap/s{n + 1:02}.mat", arrays, do_compression=n % 2)
    return data, labels


def write_clips(folder, rng):
    clips = [rng.integers(-(2**15), 2**15, rng.integers(400, 800), np.int16) for _ in range(16)]
    for number, clip in enumerate(clips):
        word = folder / "clips" / ("no" if number < 8 else "yes")
        word.mkdir(parents=True, exist_ok=True)
        wavfile.write(word / f"{number}.wav", 16_000, clip)
    return clips

"""arrayfeed-light as users install it, with frameworks from the package index.

The tests in inside/ run there. The two environments take 9 GB while these run.
"""

import json
import os
import re
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

import arrayfeed
from benchmarks import light
from benchmarks.workloads import WORKLOADS
from tests.docs.test_install import check, source  # noqa: F401
from tests.light.datasets import build_all
from tests.support import ROOT

INSIDE = Path(__file__).with_name("inside")
PINS = ["--constraint", Path(__file__).with_name("constraints.txt")]


def test_it_has_the_dependencies_of_the_whole_but_for_the_heavy_ones():
    whole, part = (
        tomllib.loads(path.read_text())["project"]
        for path in (ROOT / "pyproject.toml", ROOT / "light/pyproject.toml")
    )
    heavy = ("apache-beam", "tensorflow", "gcsfs")
    assert part["dependencies"] == [d for d in whole["dependencies"] if not d.startswith(heavy)]
    assert (part["version"], part["scripts"]) == (whole["version"], whole["scripts"])


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    build_all(folder := tmp_path_factory.mktemp("datasets"))
    return folder


@pytest.fixture
def environment(tmp_path):
    check(sys.executable, "-m", "venv", tmp_path / "venv")
    yield tmp_path / "venv/bin/python"
    shutil.rmtree(tmp_path / "venv")


def install(python, *packages):
    check(python, "-m", "pip", "install", "--quiet", "--no-compile", *PINS, *packages)
    check(python, "-m", "pip", "check")


def run_inside(python, datasets, *files, frameworks="", backend=""):
    settings = {"ARRAYFEED_DATASETS": str(datasets), "ARRAYFEED_FRAMEWORKS": frameworks}
    settings |= {
        "KERAS_BACKEND": backend,
        "ORT_DISABLE_TELEMETRY": "1",
        "TMPDIR": str(python.parents[1]),
    }
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("TF_", "PYTHON"))}
    options = ["--confcutdir", INSIDE, "-p", "no:cacheprovider", "--tb=short"]
    check(python, "-m", "pytest", *options, *files, cwd=INSIDE, env=inherited | settings)


@pytest.mark.slow
def test_a_wheel_serves_pytorch_and_jax(source, datasets, environment, tmp_path):  # noqa: F811
    check(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source / "light")
    frameworks = ["torch", "jax", "keras", "grain", "onnxscript", "onnxruntime"]
    install(environment, *tmp_path.glob("*.whl"), *frameworks, "pytest", "mypy")
    run_inside(environment, datasets, "test_commands.py", "test_pytorch.py", "test_guides.py")
    files = "test_every_step.py", "test_jax.py"
    run_inside(environment, datasets, *files, frameworks="numpy,torch,jax,jax32")
    for backend in ("torch", "jax"):
        run_inside(environment, datasets, "test_keras.py", backend=backend)
    install(environment, *light.PEERS, "psutil")
    race_the_peers(environment, tmp_path)


def race_the_peers(python, folder):
    """The benchmark's parts for this environment, which is too large to install twice."""
    check(
        sys.executable,
        "-m",
        "examples.sample_data",
        "w2",
        "--scale",
        "0.002",
        "--into",
        folder,
        cwd=ROOT,
    )
    data = arrayfeed.run(WORKLOADS["w2"].config(folder / "w2"), output=folder / "out", quiet=True)
    offline = {"cwd": ROOT, "env": os.environ | light.OFFLINE | {"HF_HOME": str(folder / "hub")}}
    check(python, "-m", "benchmarks.peers.litdata", "w2", folder / "w2", folder / "lit", **offline)
    chunks = json.loads((folder / "lit/chunks/index.json").read_text())["chunks"]
    assert sum(chunk["chunk_size"] for chunk in chunks) == sum(data.counts.values())
    printed = check(python, "-m", "benchmarks.pytorch", "1", data.path, folder, "0.05", **offline)
    assert len(re.findall(r"^rate [1-9]", printed, re.MULTILINE)) == 4


@pytest.mark.slow
def test_a_git_url_works_with_the_advised_tensorflow(source, datasets, environment):  # noqa: F811
    install(environment, f"git+file://{source}#subdirectory=light")
    code = """if True:
        import sys, arrayfeed
        try:
            arrayfeed.open(sys.argv[1]).load("train")
        except arrayfeed.ArrayfeedError as error:
            print(error)
    """
    advised = re.findall('"(.*?)"', check(environment, "-c", code, datasets / "folds"))
    install(environment, *advised, "tf2onnx", "onnxruntime", "pytest")
    files = "test_tensorflow.py", "test_every_step.py", "test_keras.py"
    run_inside(environment, datasets, *files, frameworks="tensorflow", backend="tensorflow")

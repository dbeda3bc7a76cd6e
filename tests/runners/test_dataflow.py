"""Everything about Dataflow that can be checked without the service, in a closed network."""

import json
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from tests.runners.datasets import ROOT, write_job
from tests.storage import servers

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent
FLAGS = [
    *("--runner", "DataflowRunner", "--project", "my-project", "--region", "us-central1"),
    *("--temp_location", f"gs://{servers.BUCKET}/temp", "--sdk_container_image", "worker:1"),
]


@pytest.fixture(scope="module")
def offline(tmp_path_factory):
    """Runs a command that can reach a storage emulator and nothing else."""
    folder = tmp_path_factory.mktemp("offline")
    with servers.loopback_only() as prefix, servers.emulator("gs", folder, prefix) as gate:
        settings = servers.client_settings(folder, gs=gate.port)

        def run(*command, status=0, **variables):
            env = servers.clean_environment(settings | variables)
            done = subprocess.run(
                [*prefix, *command], env=env, cwd=folder, capture_output=True, text=True
            )
            assert done.returncode == status, done.stderr
            return done

        yield run


FUNCTION = """
import numpy as np
import tensorflow_transform as tft

def read(path):
    arrays = dict(np.load(path))
    return [arrays, {name: values[::-1] + (name == "x") for name, values in arrays.items()}]

def centre(inputs):
    return {**inputs, "x": inputs["x"] - tft.mean(inputs["x"])}
"""


def translate(offline, folder, files, rows):
    """The folder of the jobs for that much data, once all that they were made from is gone."""
    functions = {"reader": "mine.py:read", "preprocessing_fn": "mine.py:centre"}
    config, _ = write_job(folder / "job", files, rows, **functions)
    (folder / "job/mine.py").write_text(FUNCTION)
    offline(sys.executable, HERE / "dataflow_stages.py", "translate", config, folder, *FLAGS)
    shutil.rmtree(folder / "job")
    return folder


@pytest.fixture(scope="module")
def small(offline, tmp_path_factory):
    return translate(offline, tmp_path_factory.mktemp("small"), files=2, rows=8)


def test_every_stage_translates_and_loads_in_a_fresh_interpreter(offline, small):
    script = shutil.copy(HERE / "dataflow_stages.py", small)
    loaded = json.loads(offline(sys.executable, "-P", script, "load", small).stdout)
    assert set(loaded) == {"read", "scan", "select", "fit", "write"}
    for stage, modules in loaded.items():
        owner = "tensorflow_transform." if stage == "fit" else "arrayfeed."
        assert any(module.startswith(owner) for module in modules), stage
        assert "__main__" not in modules


def test_a_job_does_not_grow_with_the_data_or_the_files(offline, small, tmp_path_factory):
    large = translate(offline, tmp_path_factory.mktemp("large"), files=1000, rows=16)
    sizes = {
        job.stem: (job.stat().st_size, (large / job.name).stat().st_size)
        for job in small.glob("*.pb")
    }
    assert len(sizes) == 5
    assert all(after < before + 1000 and after < 2**20 for before, after in sizes.values())


GCLOUD = """#!/bin/sh
case $1 in
  artifacts) grep -qxF "$5" "$REGISTRY/images" ;;
  builds)
    grep -q '^| You |.*serviceusage.serviceUsageConsumer' "$ROLES" || exit 1
    case "$*" in *"--gcs-log-dir gs://$BUCKET/"*) ;; *) exit 1 ;; esac
    cp -R "$3" "$REGISTRY/context" && echo "$5" >>"$REGISTRY/images" ;;
esac
"""
"""A build needs that role, and a place for its logs that the documented roles can read."""


def test_the_submit_script_builds_one_image_for_each_version_of_the_source(offline, tmp_path):
    config, _ = write_job(tmp_path / "job", files=1, rows=8)
    checkout = tmp_path / "checkout"
    for name in ("deploy", "pipeline", "transforms"):
        shutil.copytree(ROOT / name, checkout / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, checkout)
    (tmp_path / "gcloud").write_text(GCLOUD)
    (tmp_path / "gcloud").chmod(0o755)

    def submit():
        refusal = offline(
            *(checkout / "deploy/dataflow/submit.sh", config),
            PROJECT="my-project",
            REGION="us-central1",
            BUCKET=servers.BUCKET,
            PATH=f"{tmp_path}:{os.environ['PATH']}",
            PYTHON=sys.executable,
            ROLES=str(ROOT / "docs/guides/dataflow.md"),
            REGISTRY=str(tmp_path),
            status=2,
        )
        assert "Dataflow's workers cannot reach" in refusal.stderr  # Past the check of the flags.
        return (tmp_path / "images").read_text().split()

    assert submit() == submit()
    context = tmp_path / "context"
    recipe = (context / "Dockerfile").read_text()
    copied = [line.split()[1:-1] for line in recipe.splitlines() if line.startswith("COPY")]
    assert all((context / name).exists() for names in copied[1:] for name in names)
    assert f"ARG PYTHON_VERSION=3.{sys.version_info.minor}\n" in recipe
    assert f"numpy=={metadata.version('numpy')}\n" in (context / "constraints.txt").read_text()
    with (checkout / "transforms/arrayfeed_transforms/__init__.py").open("a") as source:
        source.write("# changed\n")
    assert len(set(submit())) == 2

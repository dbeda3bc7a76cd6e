"""The pages' examples run, and their links lead somewhere when they are read as plain Markdown."""

import os
import re
import runpy
import shutil

import numpy as np
import pytest

import arrayfeed
from tests.docs.pages import GUIDES, PAGES, TUTORIAL, blocks, build_tutorial, write_script
from tests.support import ROOT, command

README, KERAS = ROOT / "README.md", GUIDES / "keras.md"
RUN_ELSEWHERE = (README, KERAS, TUTORIAL, GUIDES / "pytorch.md", GUIDES / "jax.md")
"""By tests below, by test_tutorial.py, and in tests/light."""


@pytest.fixture(scope="module")
def after_the_tutorial(tmp_path_factory):
    build_tutorial(folder := tmp_path_factory.mktemp("grip"))
    return folder


@pytest.fixture
def project(after_the_tutorial, tmp_path, monkeypatch):
    shutil.copytree(after_the_tutorial, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run_page(page, folder):
    return runpy.run_path(os.fspath(write_script(page, folder)), run_name="page")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page not in RUN_ELSEWHERE],
    ids=lambda page: page.stem,
)
def test_python_blocks_run(project, page):
    run_page(page, project)


@pytest.mark.slow
def test_the_keras_guide_learns_the_force(project):
    import keras

    keras.utils.set_random_seed(0)
    assert run_page(KERAS, project)["error"] < 10


def test_the_readme_keeps_subjects_apart_and_scales_each_channel(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    os.mkdir("trials")
    for subject in range(5):
        eeg = rng.normal(size=(20, 3, 50)) * [[1], [10], [100]]
        np.savez(f"trials/S0{subject}.npz", eeg=eeg, label=np.tile(["left", "right"], 10))
    (tmp_path / "config.yaml").write_text(*blocks(README, "yaml"))
    arrayfeed.run("config.yaml", quiet=True)
    data = run_page(README, tmp_path)["data"]
    assert len(set(data.arrays("test", with_origin=True)[:]["_file"])) == 1
    np.testing.assert_allclose(data.arrays("train", x="eeg")[:].std(axis=(0, 2)), 1, rtol=1e-5)


def test_a_reused_fit_gives_the_held_out_set_that_apply_does(project):
    page = GUIDES / "new-files.md"
    (project / "held.yaml").write_text(*blocks(page, "yaml"))
    reused = arrayfeed.run("held.yaml", quiet=True)
    assert command(*blocks(page, "sh")[0].split()[1:]).returncode == 0
    applied = arrayfeed.open("out/held").arrays("test", x="emg", order="input")[::2]
    np.testing.assert_array_equal(reused.arrays("test", x="emg", order="input")[:], applied)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_pages_that_messages_and_comments_name_exist():
    folders = ("pipeline", "transforms", "examples", "benchmarks", "deploy")
    files = [file for name in folders for file in (ROOT / name).rglob("*.[ps][yh]")]
    named = {path for file in files for path in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []

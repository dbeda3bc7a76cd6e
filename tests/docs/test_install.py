"""The package as users install it, outside the checkout."""

import shutil
import site
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow

CONFIG = "{input: a.npy, output: out, features: {x: {sample_axis: 0, steps: [standardize]}}}"


def check(*arguments, **options):
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository with what the package is made of, as it is in the work tree."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("pipeline", "transforms"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "light", folder / "light", symlinks=True)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    for words in (
        "init",
        "add .",
        "-c user.name=test -c user.email=test@example.com commit -m all",
    ):
        check("git", *words.split(), cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    check(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_and_no_other_package(source, wheel):
    expected = {
        str(path.relative_to(source / folder))
        for folder in ("pipeline", "transforms")
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_it_runs_beside_the_users_own_modules(source, wheel, tmp_path, kind):
    python = tmp_path / "venv/bin/python"
    check(sys.executable, "-m", "venv", tmp_path / "venv")
    [packages] = (tmp_path / "venv/lib").glob("*/site-packages")
    # The dependencies are borrowed; the editable arrayfeed is not, as its .pth file is not run.
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    package = wheel if kind == "wheel" else f"git+file://{source}"
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    check(python, "-m", "pip", "install", *options, package, cwd=tmp_path)

    project = tmp_path / "project"
    project.mkdir()
    for name in ("pipeline", "transforms", "keras"):
        (project / f"{name}.py").write_text("raise SystemExit('the user\\'s own module')")
    np.save(project / "a.npy", np.arange(20.0).reshape(10, 2))
    (project / "config.yaml").write_text(CONFIG)
    assert "out: 10 samples" in check(
        python.with_name("arrayfeed"), "run", "config.yaml", cwd=project
    )
    where = check(python, "-c", "import arrayfeed_transforms as t; print(t.__file__)", cwd=project)
    assert where.startswith(str(packages))


@pytest.mark.parametrize(
    ("tool", "script", "message"),
    [
        ("uname", "echo RISC", "x86-64 Linux"),
        ("old", "echo Python 3.8.1; exit 1", "found Python 3.8.1"),
    ],
)
def test_an_unsupported_machine_is_told_at_once(tmp_path, tool, script, message):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("run_local.sh", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / tool).write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / tool).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:/usr/bin:/bin", "PYTHON": "old"}
    done = subprocess.run(
        [tmp_path / "run_local.sh"], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert message in done.stderr
    assert not (tmp_path / ".venv").exists()

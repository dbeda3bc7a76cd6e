"""The tutorial, done as it is written, prints what its page shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.docs.pages import TUTORIAL, fences
from tests.support import ROOT

DECIMAL = r"\d+\.\d+"
TIMING = r"\d+s - \d+\w+/step"


def type_commands(session):
    for line, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n|\n)*)", session, re.MULTILINE):
        if line.startswith("cd "):
            os.chdir(line.removeprefix("cd "))
            continue
        done = subprocess.run(line, shell=True, capture_output=True, text=True)
        fails = shown.startswith("Error")
        assert done.returncode == 2 * fails, done.stderr
        assert (done.stderr if fails else done.stdout) == shown


def assert_alike(printed, shown):
    """Training's figures differ a little between processors, and its times a lot."""
    printed, shown = (re.sub(TIMING, "", text) for text in (printed, shown))
    assert re.split(DECIMAL, printed) == re.split(DECIMAL, shown)
    found, wanted = (list(map(float, re.findall(DECIMAL, text))) for text in (printed, shown))
    assert found == pytest.approx(wanted, rel=0.1)


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    monkeypatch.setenv("MPLBACKEND", "agg")
    session = {}
    for language, text in fences(TUTORIAL):
        if language == "console":
            type_commands(text)
        elif language == "yaml":
            Path("config.yaml").write_text(text)
        elif language == "python":
            exec(text, session)
        elif language == "text":
            assert_alike(capsys.readouterr().out, text)
    assert Path("prediction.png").read_bytes().startswith(b"\x89PNG")
    assert np.corrcoef(session["result"].values, session["measured"])[0, 1] > 0.98

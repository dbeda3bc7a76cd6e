"""The command, as a process."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest

from tests.support import COMMAND, command

CONFIG = """\
input: data.npz
output: out
sample_axis: 0
features:
  x: {path: x}
  y: {path: y}
split:
  fractions: {train: 0.8, test: 0.2}
"""


@pytest.fixture
def folder(tmp_path):
    x = np.random.default_rng(0).normal(size=(50, 4))
    np.savez(tmp_path / "data.npz", x=x, y=np.arange(50) % 2, short=np.arange(49))
    (tmp_path / "config.yaml").write_text(CONFIG)
    return tmp_path


def test_run_info_and_verify(folder):
    (folder / "config.yaml").write_text(
        CONFIG.replace("{path: x}", "{path: x, steps: [standardize]}")
    )
    done = command("run", "config.yaml", cwd=folder)
    assert done.returncode == 0, done.stderr
    titles = [line.partition(":")[0] for line in done.stderr.splitlines()]
    assert [t for t in titles if "TensorFlow" not in t] == [
        "Planning",
        "Decoding",
        "Fitting",
        "Writing",
    ]
    assert "out: 50 samples" in done.stdout
    assert 'data = arrayfeed.open("out")' in done.stdout

    assert "standardize" in command("info", "out", cwd=folder).stdout
    facts = json.loads(command("info", "out", "--json", cwd=folder).stdout)
    assert facts["counts"] == {"train": 40, "test": 10}
    assert facts["features"]["x"] == {"dtype": "float32", "shape": [4]}
    assert command("verify", "out", cwd=folder).returncode == 0

    (folder / "out/transform_fn/saved_model.pb").write_bytes(b"")
    damaged = command("verify", "out", cwd=folder)
    assert damaged.returncode == 1
    assert "transform_fn/saved_model.pb" in damaged.stdout


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("data.npz", "gone.npz", "gone.npz does not exist"),
        ("path: y", "path: why", "x, y, short"),
        ("split:", "spilt:", "Did you mean `split`?"),
        ("path: y", f"path: y, shape: {[1] * 71}", "`shape` has 71 axes"),
        ("path: y", "path: short", "counts differ (50 and 49)"),
    ],
)
def test_bad_input_gives_one_message_and_leaves_nothing(folder, old, new, message):
    (folder / "config.yaml").write_text(CONFIG.replace(old, new))
    failed = command("run", "config.yaml", cwd=folder)
    assert (failed.returncode, failed.stdout) == (2, "")
    [line] = [line for line in failed.stderr.splitlines() if not line.startswith("Planning")]
    assert line.startswith("Error: ")
    assert message in line
    assert not (folder / "out").exists()


@pytest.mark.slow
def test_debug_shows_where_an_error_arose_and_unknown_flags_are_errors(folder):
    (folder / "config.yaml").write_text(CONFIG.replace("path: y", "path: short"))
    assert "survey.py" in command("run", "config.yaml", "--debug", cwd=folder).stderr
    failed = command("run", "config.yaml", "--overwite", cwd=folder)
    assert failed.returncode == 2
    assert "--overwite" in failed.stderr


def test_a_terminal_gets_bars_and_names_stay_text(folder):
    (folder / "config.yaml").write_text(CONFIG.replace("  y:", '  "[red]\\e]0;y\\a":'))
    reader, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    arguments = [*COMMAND, "run", "config.yaml", "--sample", "0.5"]
    with subprocess.Popen(arguments, cwd=folder, stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(reader, 2**16):
                shown += chunk
    os.close(reader)
    for part in ("━", "Writing", "25 samples", "trial on 50%", r"[red]\x1b]0;y\x07"):
        assert part in shown.decode()
    assert b"\x1b]0;" not in shown


def imported_by(code, folder):
    """The large libraries among the modules that `code` loads, in a process of its own."""
    report = "print(*{'numpy', 'tensorflow', 'apache_beam'} & set(sys.modules), file=sys.stderr)"
    script = f"import atexit, sys\natexit.register(lambda: {report})\n{code}"
    done = subprocess.run(
        [sys.executable, "-P", "-c", script], cwd=folder, capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr
    return set(done.stderr.splitlines()[-1].split())


def test_each_use_imports_only_what_it_needs(folder):
    def cli(*arguments):
        return f"sys.argv[1:] = {list(arguments)}\nimport arrayfeed.__main__"

    in_process = (
        "from arrayfeed.config.load import load_config\n"
        "from arrayfeed.job.request import RunOptions\n"
        "from arrayfeed.job.run import run_job\n"
        "from arrayfeed.runners import choose_runner\n"
        "run_job(load_config('config.yaml'), RunOptions(choose_runner([]), isolated=False), id)"
    )
    assert imported_by(in_process, folder) == {"numpy", "apache_beam"}
    assert imported_by("import arrayfeed; arrayfeed.open('out').counts", folder) == set()
    assert imported_by(cli("info", "out"), folder) == set()
    assert imported_by(cli("--help"), folder) == set()
    assert imported_by(cli("run", "config.yaml"), folder) <= {"numpy"}
    (folder / "config.yaml").write_text(CONFIG + "sede: 1")
    assert imported_by(cli("run", "config.yaml"), folder) == set()


@pytest.mark.slow
def test_a_changed_module_beside_a_preprocessing_fn_is_noticed(folder):
    (folder / "fn.py").write_text(
        "import k\ndef fn(inputs):\n    return {'x': inputs['x'] * k.K}\n"
    )
    (folder / "config.yaml").write_text(CONFIG + "\npreprocessing_fn: fn.py:fn\n")
    (folder / "k.py").write_text("K = 2\n")
    assert command("run", "config.yaml", cwd=folder).returncode == 0
    assert "Nothing changed" in command("run", "config.yaml", cwd=folder).stderr
    (folder / "k.py").write_text("K = 30\n")
    again = command("run", "config.yaml", cwd=folder)
    assert again.returncode == 2 and "k.py" in again.stderr

"""The light install with PyTorch and its data libraries, which would be 7 GB too many for .venv."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.measure import ROOT

PEERS = "torch", "litdata", "grain", "array-record", "datasets"
OFFLINE = {
    "LITDATA_DISABLE_VERSION_CHECK": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
_TO_READ_W5 = "tensorflow>=2.21,<2.22", "numpy<2.6"


def python_in(folder: Path) -> list[str]:
    """The command that runs a module there. The first call installs it."""
    python, done = folder / "bin/python", folder / "installed"
    if not done.exists():
        print(f"Installing {', '.join(PEERS)} into {folder}.", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pins = ROOT / "tests/light/constraints.txt"
        packages = ["--editable", str(ROOT / "light"), *PEERS, *_TO_READ_W5, "psutil"]
        subprocess.run([python, "-m", "pip", "install", "-q", "-c", pins, *packages], check=True)
        done.touch()
    os.environ.update(OFFLINE)
    return [str(python), "-m"]

"""What to say where a call needs a package that arrayfeed-light does not bring."""

import importlib.util

from arrayfeed.errors import UsageError

_ADVICE = {
    # TensorFlow 2.22.1 fails to import beside NumPy 2.6, which pip would otherwise choose.
    "tensorflow": ("TensorFlow", 'Run `pip install "tensorflow>=2.21,<2.22" "numpy<2.6"`.'),
    "keras": ("Keras 3", "Run `pip install keras`, and set KERAS_BACKEND to your framework."),
    "torch": ("PyTorch", "Run `pip install torch`."),
    "apache_beam": (
        "Apache Beam",
        "arrayfeed-light only reads datasets. To build them, install the whole of arrayfeed in "
        "an environment of its own: `pip install .` in its checkout.",
    ),
}


def require(module: str, subject: str) -> None:
    """It imports nothing."""
    if importlib.util.find_spec(module) is None:
        name, advice = _ADVICE[module]
        raise UsageError(f"{subject} needs {name}, which is not installed. {advice}")

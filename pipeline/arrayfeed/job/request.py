"""What the job's process is asked to build, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass

from arrayfeed.config.model import Config
from arrayfeed.inputs.file_sets import Unit
from arrayfeed.runners import Runner
from arrayfeed.tasks.workspace import Workspace
from arrayfeed_transforms import UserFunction


@dataclass(frozen=True)
class Request:
    config: Config
    units: Sequence[Unit]
    function: UserFunction | None
    sample: float | None
    fingerprint: dict[str, str]
    runner: Runner
    workspace: Workspace
    overlap_import: bool
    """The run needs TensorFlow, and may work in a second process while this one imports it."""


Moves = dict[str, str]
"""For each file of the finished dataset, by its name there, the staged file."""

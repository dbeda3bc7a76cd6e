"""What the job's process is asked to build, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass

from arrayfeed.config.model import Config
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.runners import Runner
from arrayfeed.stages.work_folder import WorkFolder
from arrayfeed_transforms import UserFunction


@dataclass(frozen=True)
class Request:
    config: Config
    file_sets: Sequence[FileSet]
    function: UserFunction | None
    sample: float | None
    fingerprint: dict[str, str]
    runner: Runner
    work_folder: WorkFolder
    overwrite: bool


Moves = dict[str, str]
"""For each file of the finished dataset, by its name there, the staged file."""

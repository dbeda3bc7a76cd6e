"""arrayfeed's stages, for pipelines of your own. docs/guides/beam.md shows how they are used."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from arrayfeed.api.dataset import Dataset, open_built
from arrayfeed.config.load import ConfigSource, load_config
from arrayfeed.job.request import RunOptions
from arrayfeed.job.run import run_job
from arrayfeed.progress import Emit
from arrayfeed.runners.base import Build, Runner
from arrayfeed.stages.fit import Fit
from arrayfeed.stages.read import Read
from arrayfeed.stages.read_samples import ReadSamples
from arrayfeed.stages.scan import Scan
from arrayfeed.stages.select import Select
from arrayfeed.stages.write import Write

__all__ = ["Fit", "Read", "ReadSamples", "Scan", "Select", "Write", "run_stages"]


def run_stages(
    config: ConfigSource,
    execute: Callable[[Any], object],
    *,
    overwrite: bool = False,
    append: bool = False,
) -> Dataset:
    """Build a dataset in this process, with pipelines that you make.

    Args:
        execute: It is called with each stage that has work to do: a `Read`, `Scan`, `Select`, `Fit`
            or `Write`. It applies the stage to a pipeline and runs that to its end, since the next
            stage is planned from the result.
        config, overwrite, append: As for `arrayfeed.run`.
    """
    loaded = load_config(config)
    options = RunOptions(
        _CallersRunner(execute=execute), overwrite=overwrite, append=append, isolated=False
    )
    run_job(loaded, options, lambda event: None)
    return open_built(loaded.output)


@dataclass(frozen=True, kw_only=True)
class _CallersRunner(Runner):
    name = "your own pipeline"

    execute: Callable[[Any], object]

    def check(self, inputs: list[str], output: str, work: str) -> None:
        """Only the caller knows what its workers can reach."""

    def activate(self) -> None:
        """The caller's pipelines set Beam's options."""

    def _run(self, stage: str, build: Build, emit: Emit) -> None:
        self.execute(build)

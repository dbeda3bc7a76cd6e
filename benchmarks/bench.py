"""One run of the benchmark: its folder, and how a contender is run in it."""

import json
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import light
from benchmarks.measure import ARRAYFEED, PYTHON, Measured, measure, summary, warm
from benchmarks.workloads import WORKLOADS


@dataclass(frozen=True)
class Bench:
    folder: Path
    scale: float
    names: Sequence[str]
    contenders: Sequence[str]
    repeats: int
    check_peers: bool
    watches_memory: bool = True

    def input(self, name: str, scale: float | None = None) -> Path:
        scale = scale or self.scale
        parent = self.folder / f"scale-{scale:g}"
        measure([*PYTHON, "examples.sample_data", name, "--scale", scale, "--into", parent])
        return parent / name

    @property
    def output(self) -> Path:
        return self.folder / "output"

    @property
    def light_python(self) -> list[str]:
        return light.python_in(self.folder / "light")

    def run_command(self, config: dict[str, Any]) -> list[object]:
        path = self.folder / "config.json"
        path.write_text(json.dumps(config | {"output": str(self.output)}))
        return [*ARRAYFEED, "run", path]

    def afresh(self, command: Sequence[object]) -> Measured:
        shutil.rmtree(self.output, ignore_errors=True)
        return measure(command, watch=self.watches_memory)

    def run(self, config: dict[str, Any]) -> Measured:
        return self.afresh(self.run_command(config))

    def convert(self, contender: str, name: str, source: Path) -> Measured:
        warm(source)
        if contender == "arrayfeed":
            measured = self.run(WORKLOADS[name].config(source))
        else:
            python = self.light_python if contender == "litdata" else PYTHON
            peer = f"benchmarks.peers.{contender}"
            measured = self.afresh([*python, peer, name, source, self.output])
        print(f"{name} {contender}: {summary([measured])}", file=sys.stderr)
        return measured

"""`translate CONFIG FOLDER FLAGS...` saves each stage's Dataflow job; `load FOLDER` opens them."""

import copy
import json
import sys
from dataclasses import dataclass
from pathlib import Path


def translate(config, folder, *flags):
    from arrayfeed.config.load import load_config
    from arrayfeed.job.request import RunOptions
    from arrayfeed.job.run import run_job
    from arrayfeed.runners import choose_runner
    from arrayfeed.runners.dataflow import DataflowRunner

    @dataclass(frozen=True)
    class Rehearsal(DataflowRunner):
        """Translates each stage, then runs it here, since the next stage needs its results."""

        def check(self, *places):
            """The folders are local ones, which a real submission refuses."""

        def living_jobs(self):
            return []

        def _run(self, stage, build, emit):
            pipeline = self.pipeline(self.job_name(stage))
            copy.deepcopy(build)(pipeline)  # A transform can join only one pipeline.
            job = pipeline.run().job
            Path(folder, f"{stage}.pb").write_bytes(job.proto_pipeline.SerializeToString())
            choose_runner([]).run(stage, build, emit)

    runner = Rehearsal((*flags, "--dry_run=true"), choose_runner(flags).given)
    run_job(load_config(config), RunOptions(runner, isolated=False), lambda event: None)


def load(folder):
    """Unpickles what a worker would, in a process that has imported nothing of arrayfeed."""
    from apache_beam.internal import pickler
    from apache_beam.portability import common_urns, python_urns
    from apache_beam.portability.api import beam_runner_api_pb2 as api

    loaded = {}
    for file in Path(folder).glob("*.pb"):
        parts = api.Pipeline.FromString(file.read_bytes()).components
        functions = loaded[file.stem] = []
        for step in parts.transforms.values():
            if step.spec.urn == common_urns.primitives.PAR_DO.urn:
                spec = api.ParDoPayload.FromString(step.spec.payload).do_fn
                if spec.urn != python_urns.KEY_WITH_NONE_DOFN:  # Beam's own, sent by name.
                    functions.append(type(pickler.loads(spec.payload)[0]).__module__)
            elif step.spec.urn == common_urns.composites.COMBINE_PER_KEY.urn:
                payload = api.CombinePayload.FromString(step.spec.payload).combine_fn.payload
                functions.append(type(pickler.loads(payload)).__module__)
    print(json.dumps(loaded))


if __name__ == "__main__":
    {"translate": translate, "load": load}[sys.argv[1]](*sys.argv[2:])

"""Each test fails on the upgrade of Beam that breaks one function of `beam_internals`."""

import argparse
import inspect
import pickle
import signal
import threading
from multiprocessing.reduction import ForkingPickler
from types import SimpleNamespace

import pytest
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability import flink_runner
from apache_beam.runners.worker import statesampler
from apache_beam.testing.util import assert_that, equal_to

from arrayfeed import beam_internals
from arrayfeed.beam_internals import beam

SHARES = []


def test_beams_options_can_be_declared_on_our_parser():
    parser = argparse.ArgumentParser(conflict_handler="resolve")
    parser.add_value_provider_argument = parser.add_argument
    beam_internals.declare_options(parser)
    args = ["--direct_num_workers=3", "--s3_region_name=moon", "--flink_master=host:1"]
    ours, beams = vars(parser.parse_args(args)), PipelineOptions(args).get_all_options()
    for name in ("direct_num_workers", "s3_region_name", "flink_master"):
        assert ours[name] == beams[name] is not None


def test_the_file_systems_give_back_their_options():
    FileSystems.set_options(PipelineOptions(["--s3_region_name=there", "--project=mine"]))
    try:
        assert dict(beam_internals.bucket_flags()) == {"s3_region_name": "there", "project": "mine"}
    finally:
        FileSystems.set_options(PipelineOptions([]))


def test_the_engine_hands_out_every_bundle_that_has_elements():
    """With its side inputs, and in a form that another process could take."""
    threads, bundles = set(), []

    def call(function, *arguments):
        threads.add(threading.get_ident())
        copies = pickle.loads(ForkingPickler.dumps(arguments))
        bundles.append(copies)
        return pickle.loads(ForkingPickler.dumps(function(*copies)))

    def build(pipeline):
        numbers = pipeline | beam.Create(range(8))
        total = beam.pvalue.AsSingleton(numbers | beam.CombineGlobally(sum))
        _ = numbers | beam.Map(note_share, total)

    options = PipelineOptions([])
    beam_internals.run_job(beam_internals.as_job(build, options), options, workers=2, call=call)
    assert sorted(SHARES) == [n / 28 for n in range(8)]
    assert threads and threading.get_ident() not in threads
    assert all(inputs for _, _, inputs, _ in bundles)


def test_a_bundles_timer_wakes_often():
    options = PipelineOptions([])
    job = beam_internals.as_job(lambda p: p | beam.Create([0]) | beam.Map(str), options)
    beam_internals.run_job(job, options, workers=1, call=lambda work, *given: work(*given))
    assert (
        inspect.signature(statesampler.StateSampler).parameters["sampling_period_ms"].default == 10
    )


def test_a_job_with_state_stays_with_the_engine():
    def build(pipeline):
        pairs = pipeline | beam.Create([(0, n) for n in range(5)])
        sizes = pairs | beam.GroupIntoBatches(2) | beam.Map(lambda pair: len(pair[1]))
        assert_that(sizes, equal_to([2, 2, 1]))

    options = PipelineOptions([])
    job = beam_internals.as_job(build, options)
    beam_internals.run_job(job, options, workers=2, call=lambda *_: pytest.fail("handed out"))


def note_share(number, total):
    SHARES.append(number / total)


def test_flinks_job_server_is_stopped_when_its_job_ends(monkeypatch):
    """Beam's own runner starts the server. Only the Java process is stood in for."""
    events = []

    def start():
        events.append("start")
        return SimpleNamespace(Prepare=fail, DescribePipelineOptions=fail)

    def fail(*_, **__):
        raise InterruptedError

    server = SimpleNamespace(start=start, stop=lambda: events.append("stop"))
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # Beam would keep Ctrl-C for itself.
    monkeypatch.setattr(flink_runner, "FlinkJarJobServer", lambda options: server)
    options = ["--flink_master=localhost:1", "--environment_type=EXTERNAL"]
    pipeline = beam.Pipeline("FlinkRunner", argv=[*options, "--environment_config=localhost:1"])
    _ = pipeline | beam.Impulse()
    with pytest.raises(InterruptedError), beam_internals.own_job_server(pipeline):
        pipeline.run()
    assert events == ["start", "stop"]

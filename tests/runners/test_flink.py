"""Real jobs on the cluster that deploy/flink/cluster.sh starts, compared with local runs."""

import ipaddress
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import arrayfeed
from arrayfeed import storage
from arrayfeed.runners import choose_runner
from arrayfeed.runners.flink import Cluster
from tests.docs.recipes import write_clips, write_deap, write_recipe
from tests.runners.datasets import ARRAYFEED, EVERY_STAGE, ROOT, assert_same_dataset, write_job
from tests.storage import servers
from tests.storage.servers import PATIENCE, wait_for
from tests.support import build, command, everything

MISSING = [tool for tool in ("java", "jar", "mvn") if not shutil.which(tool)]
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(bool(MISSING), reason=f"Flink needs a JDK and Maven; missing: {MISSING}"),
]
SCRIPT = ROOT / "deploy/flink/cluster.sh"
NO_STEPS = {"features": {"x": {"path": "x"}}, "split": {"fractions": {"train": 0.75, "test": 0.25}}}
FLAT = NO_STEPS | {"input": "x.npy", "features": {"x": {}}}
"""Needs the write job alone."""


@pytest.fixture(scope="module")
def flink(tmp_path_factory):
    state = tmp_path_factory.mktemp("flink")
    ports = {
        name: str(servers.free_port())
        for name in ("FLINK_PORT", "FLINK_RPC_PORT", "FLINK_POOL_PORT")
    }
    settings = ports | {"FLINK_STATE": str(state), "PYTHON": sys.executable}
    env = servers.clean_environment(settings | closed_settings(state))
    flags = subprocess.check_output([SCRIPT, "start"], env=env, text=True).split()
    parts = {
        file.stem: psutil.Process(int(file.read_text().split()[0])) for file in state.glob("*.pid")
    }
    try:
        yield SimpleNamespace(
            flags=flags, rest=Cluster.at(f"127.0.0.1:{ports['FLINK_PORT']}"), parts=parts
        )
    finally:
        started = family(parts.values())
        subprocess.run([SCRIPT, "stop"], env=env, check=True)
    wait_for(lambda: not family(started))


def closed_settings(folder):
    """Bucket clients are aimed at a closed port, while the package downloads keep their proxy."""
    settings = servers.client_settings(folder)
    return settings | {"no_proxy": f"127.0.0.1,localhost,{os.environ.get('no_proxy', '')}"}


def family(processes):
    members = []
    for process in processes:
        try:
            if process.status() != psutil.STATUS_ZOMBIE:
                members += [process, *process.children(recursive=True)]
        except psutil.NoSuchProcess:
            pass
    return members


@contextmanager
def running(config, output, flags=()):
    command = [ARRAYFEED, "run", config, "--output", output, *flags]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        try:
            yield run
        finally:
            run.terminate()


def finish(run, status=0):
    messages = run.communicate(timeout=PATIENCE)[1]
    assert run.returncode == status, messages
    assert "Traceback" not in messages
    return messages


def run_to_end(config, output, flags=(), status=0):
    with running(config, output, flags) as run:
        return finish(run, status)


@contextmanager
def workers_paused(flink):
    """Keeps a job from ending, however fast or busy the machine is."""
    os.killpg(flink.parts["worker-pool"].pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.killpg(flink.parts["worker-pool"].pid, signal.SIGCONT)


def last_job(flink):
    return max(flink.rest.call("jobs/overview")["jobs"], key=lambda job: job["start-time"])


def busy_taskmanagers(flink, job_id, step):
    vertices = flink.rest.call(f"jobs/{job_id}")["vertices"]
    return {
        subtask["taskmanager-id"]
        for vertex in vertices
        if step in vertex["name"]
        for subtask in flink.rest.call(f"jobs/{job_id}/vertices/{vertex['id']}")["subtasks"]
        if subtask["metrics"]["read-records"]
    }


def test_both_taskmanagers_write_what_a_local_run_does(flink, tmp_path):
    config, _ = write_job(tmp_path)
    run_to_end(config, tmp_path / "local")
    messages = run_to_end(config, tmp_path / "flink", flink.flags)
    assert_same_dataset(tmp_path / "flink", tmp_path / "local")
    write = last_job(flink)
    assert flink.rest.page(write["jid"]) in messages
    assert len(busy_taskmanagers(flink, write["jid"], "WriteShards")) == 2


@pytest.mark.parametrize(("recipe", "write"), [("emotion", write_deap), ("clips", write_clips)])
@pytest.mark.exhaustive
def test_trials_and_a_reader_give_the_local_dataset(flink, tmp_path, recipe, write):
    write(tmp_path, np.random.default_rng(0))
    config = write_recipe(tmp_path, recipe)
    run_to_end(config, tmp_path / "local")
    run_to_end(config, tmp_path / "flink", flink.flags)
    assert_same_dataset(tmp_path / "flink", tmp_path / "local")


@pytest.mark.exhaustive
def test_folds_append_and_apply_give_the_local_datasets(flink, tmp_path):
    split = EVERY_STAGE["split"] | {"folds": 2}
    features = EVERY_STAGE["features"] | {"x": {"path": "x", "steps": ["minmax", "standardize"]}}
    config, _ = write_job(tmp_path, files=3, rows=100, split=split, features=features)
    late = (tmp_path / "data/2.npz").rename(tmp_path / "2.npz")
    runners = {"local": [], "flink": flink.flags}
    for name, flags in runners.items():
        run_to_end(config, tmp_path / name, flags)
        output = ["--output", tmp_path / f"{name}_held"]
        done = command("apply", tmp_path / name, late, *output, *flags)
        assert done.returncode == 0, done.stderr
    assert "http://" in done.stderr
    assert_same_dataset(tmp_path / "flink_held", tmp_path / "local_held")
    late.rename(tmp_path / "data/2.npz")
    for name, flags in runners.items():
        messages = run_to_end(config, tmp_path / name, ["--append", *flags])
    assert flink.rest.page(last_job(flink)["jid"]) in messages
    assert_same_dataset(tmp_path / "flink", tmp_path / "local")
    found, expected = (arrayfeed.open(tmp_path / name).fold(1) for name in ("flink", "local"))
    assert found.statistics == expected.statistics
    assert sum(found.counts.values()) == 300


@pytest.mark.exhaustive
def test_recordings_are_fitted_and_stored_as_in_a_local_run(flink, tmp_path):
    features = {"x": EVERY_STAGE["features"]["x"]}
    keys = {"store": "recordings", "window": {"size": 16, "stride": 1}, "features": features}
    config, _ = write_job(tmp_path, files=4, split=NO_STEPS["split"], **keys)
    run_to_end(config, tmp_path / "local")
    run_to_end(config, tmp_path / "flink", flink.flags)
    assert_same_dataset(tmp_path / "flink", tmp_path / "local")
    found, expected = (arrayfeed.open(tmp_path / name) for name in ("flink", "local"))
    assert found.statistics == expected.statistics
    assert sum(found.counts.values()) == 4 * 385


def test_a_function_reaches_the_workers(flink, tmp_path, fresh_child):
    (tmp_path / "a.txt").write_text("1 2 3")
    gain = 7

    def read(path):
        return {"x": gain * np.loadtxt(path)}

    keys = {"input": "a.txt", "sample_axis": 0, "options": {"beam_args": flink.flags}}
    found = everything(build(tmp_path, {"x": {}}, reader=read, **keys))
    assert found["x"] == [7, 14, 21]
    assert any("read" in job["name"] for job in flink.rest.call("jobs/overview")["jobs"])


def test_a_workers_complaint_is_the_local_one(flink, tmp_path):
    config, _ = write_job(tmp_path, **NO_STEPS)
    damaged = tmp_path / "data/5.npz"
    content = bytearray(damaged.read_bytes())
    content[len(content) // 2] ^= 0xFF
    damaged.write_bytes(content)
    local = run_to_end(config, tmp_path / "local", ["--quiet"], status=2)
    remote = run_to_end(config, tmp_path / "flink", ["--quiet", *flink.flags], status=2)
    assert "5.npz" in local and remote == local
    assert "scan" in last_job(flink)["name"]


def test_s3_options_reach_the_workers(flink, tmp_path, monkeypatch):
    config, x = write_job(tmp_path, files=2, **FLAT)
    np.save(tmp_path / "x.npy", x)
    run_to_end(config, tmp_path / "local")
    for name, value in servers.client_settings(tmp_path).items():
        monkeypatch.setenv(name, value)
    with servers.emulator("s3", tmp_path) as gate:
        endpoint = f"--s3_endpoint_url=http://127.0.0.1:{gate.port}"
        run_to_end(config, f"s3://{servers.BUCKET}/out", [endpoint, *flink.flags])
        choose_runner([endpoint]).activate()
        storage.copy_tree(f"s3://{servers.BUCKET}/out", str(tmp_path / "copy"))
        choose_runner([]).activate()
    assert_same_dataset(tmp_path / "copy", tmp_path / "local")


def test_an_interrupt_cancels_the_job_and_no_port_is_open_to_the_network(flink, tmp_path):
    config, _ = write_job(tmp_path, **NO_STEPS)
    with running(config, tmp_path / "out", flink.flags) as run:
        wait_for(lambda: any((tmp_path / "out").rglob("spool/*")), run)
        with workers_paused(flink):
            submitter = family([psutil.Process(run.pid)])
            pids = {process.pid for process in submitter + family(flink.parts.values())}
            sockets = [
                c for c in psutil.net_connections() if c.pid in pids and c.status == "LISTEN"
            ]
            run.send_signal(signal.SIGINT)
            finish(run, 130)
    hosts = {found.laddr.ip.removeprefix("::ffff:") for found in sockets}
    assert hosts and all(ipaddress.ip_address(host).is_loopback for host in hosts)
    wait_for(lambda: last_job(flink)["end-time"] > 0)
    assert last_job(flink)["state"] == "CANCELED"
    assert not family(submitter)


def test_a_job_outlives_a_python_worker(flink, tmp_path):
    script = """if True:
        import os, sys, apache_beam as beam
        from arrayfeed.runners import choose_runner

        def die_once(mark):
            if not os.path.exists(mark):
                os.mkdir(mark)
                os._exit(1)

        def build(pipeline):
            pipeline | beam.Create(sys.argv[1:2]) | beam.Map(die_once)

        choose_runner(sys.argv[2:]).run("dying", build, print)
    """
    command = [sys.executable, "-c", script, tmp_path / "died", *flink.flags]
    subprocess.run(command, check=True, timeout=PATIENCE)
    assert (tmp_path / "died").exists()
    assert last_job(flink)["state"] == "FINISHED"


def test_a_job_outlives_a_taskmanager(flink, tmp_path):
    """Last, since it leaves the cluster with one."""
    config, x = write_job(tmp_path, **FLAT)
    np.save(tmp_path / "x.npy", x)
    run_to_end(config, tmp_path / "local")
    with running(config, tmp_path / "flink", flink.flags) as run:
        wait_for(lambda: any((tmp_path / "flink").rglob("shards/*")), run)
        with workers_paused(flink):
            os.killpg(flink.parts["taskmanager-2"].pid, signal.SIGKILL)
        finish(run)
    assert flink.rest.failure(last_job(flink)["jid"]), "the job had ended before the kill"
    assert_same_dataset(tmp_path / "flink", tmp_path / "local")

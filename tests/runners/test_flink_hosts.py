"""Flink and S3 on separate hosts, which share no input, output or work folder on disk."""

import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import arrayfeed
from tests.runners import test_flink
from tests.runners.datasets import (
    FEW_ERRANDS,
    ROOT,
    assert_same_dataset,
    copy_command,
    write_job,
)
from tests.runners.hosts import hosts, serving
from tests.runners.test_flink import SCRIPT, run_to_end
from tests.storage import servers

pytestmark = test_flink.pytestmark
WORKERS = ("worker1", "worker2")
FUNCTION = """
import tensorflow as tf
import tensorflow_transform as tft

def rank(inputs):
    names = tf.strings.as_string(tf.cast(inputs["x"][:, 0] * 3, tf.int64))
    return {**inputs, "rank": tft.compute_and_apply_vocabulary(names, vocab_filename="ranks")}
"""
"""A second pass, and a vocabulary, which is a file that the graph's other steps must reach."""
READY = """
import json, socket, sys, time, urllib.request
for attempt in range(1800):
    try:
        socket.create_connection(("127.0.0.1", 50000)).close()
        if json.load(urllib.request.urlopen(sys.argv[1]))["taskmanagers"] == 2:
            sys.exit()
    except OSError:
        pass
    time.sleep(0.1)
sys.exit("the cluster did not come up")
"""


def flink_on(host, master, flink, job_server):
    """Writes a host's settings, and gives the variables that name them."""
    yaml = YAML(typ="safe")
    yaml.default_flow_style, yaml.width = False, 10_000
    settings = yaml.load(ROOT / "deploy/flink/config.yaml")
    settings |= dict.fromkeys(("jobmanager.rpc.address", "rest.address"), master.address)
    settings["jobmanager.bind-host"] = "0.0.0.0"  # It also reaches itself as `localhost`.
    own = ("taskmanager.host", "taskmanager.bind-host", "rest.bind-address")
    for name in ("conf", "lib", "log"):
        (host.disk / name).mkdir()
    yaml.dump(settings | dict.fromkeys(own, host.address), host.disk / "conf/config.yaml")
    shutil.copy(flink / "conf/log4j-console.properties", host.disk / "conf")
    jars = [*flink.glob("lib/flink-dist*"), *flink.glob("lib/log4j*"), *job_server.glob("lib/*")]
    for jar in jars:
        (host.disk / "lib" / jar.name).symlink_to(jar)
    return {f"FLINK_{name.upper()}_DIR": f"/tmp/{name}" for name in ("conf", "lib", "log")}


def test_hosts_that_share_only_a_bucket_write_the_local_dataset(tmp_path):
    with servers.loopback_only() as prefix:
        if not prefix:
            pytest.skip("needs network namespaces")
    fetching = servers.clean_environment({"PYTHON": sys.executable})
    fetched = subprocess.check_output([SCRIPT, "fetch"], env=fetching, text=True)
    flink, job_server = map(Path, fetched.splitlines())
    closed = servers.client_settings(tmp_path)
    for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        del closed[name]  # These must come with the job.
    environment = servers.clean_environment(closed)

    with ExitStack() as stack:
        names = "store", "master", "driver", *WORKERS
        on = stack.enter_context(hosts(tmp_path, *names, programs=[flink.parent]))
        store, master, driver = (on[name] for name in names[:3])
        gate = stack.enter_context(servers.emulator("s3", store.disk, store.network, store.address))
        for name in ("master", *WORKERS):
            part = "taskmanager" if name in WORKERS else "jobmanager"
            command = ["bash", flink / f"bin/{part}.sh", "start-foreground"]
            variables = environment | flink_on(on[name], master, flink, job_server)
            stack.enter_context(serving(on[name], part, command, variables))
        for name in WORKERS:
            command = [sys.executable, ROOT / "deploy/flink/worker_pool.py", "50000"]
            stack.enter_context(serving(on[name], "pool", command, environment))

        config, _ = write_job(tmp_path / "job", preprocessing_fn="mine.py:rank")
        (tmp_path / "job/mine.py").write_text(FUNCTION)
        run_to_end(config, tmp_path / "local")
        for name in ("config.yaml", "mine.py"):
            shutil.copy(tmp_path / "job" / name, driver.disk)
        url, endpoint = f"s3://{servers.BUCKET}", f"http://{store.address}:{gate.port}"
        own = servers.client_settings(tmp_path) | {"AWS_ENDPOINT_URL": endpoint}

        def copy(source, target):
            command = [*store.network, *copy_command(source, target)]
            subprocess.run(command, env=servers.clean_environment(own), check=True)

        copy(tmp_path / "job/data", f"{url}/data")
        for name in WORKERS:
            command = [sys.executable, "-c", READY, f"http://{master.address}:8081/overview"]
            subprocess.run([*on[name].prefix, *command], env=environment, check=True)
        flags = [
            *("--input", f"{url}/data", "--output", f"{url}/out", "--s3_endpoint_url", endpoint),
            *("--s3_access_key_id", "emulator", "--s3_secret_access_key", "emulator"),
            *("--runner", "FlinkRunner", "--flink_master", f"{master.address}:8081"),
            *("--flink_job_server_jar", job_server / "job-server.jar"),
            *("--environment_type", "EXTERNAL", "--environment_config", "127.0.0.1:50000"),
        ]
        command = [*driver.prefix, *FEW_ERRANDS, "run", "config.yaml", *flags]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stderr
        copy(f"{url}/out", tmp_path / "copy")

    def senders(method, part):
        return {r["from"] for r in gate.requests if r["method"] == method and part in r["path"]}

    workers = {on[name].address for name in WORKERS}
    assert senders("PUT", "/shards/") == senders("PUT", "/fit/") - {driver.address} == workers
    assert senders("PUT", "/out/train/") and senders("PUT", "/out/train/") <= workers
    assert_same_dataset(tmp_path / "copy", tmp_path / "local")
    found, expected = (arrayfeed.open(tmp_path / name) for name in ("copy", "local"))
    assert [f.path for f in found.manifest.files] == [f.path for f in expected.manifest.files]
    assert not (tmp_path / "copy/.arrayfeed").exists()

"""Bucket emulators on loopback, and a network in which nothing else can be reached."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

BUCKET = "bucket"
PATIENCE = 600
_WAIT_THEN_MAKE_BUCKETS = """
import http.client, json, sys, time
scheme, host, port, upstream, *buckets = sys.argv[1:]

def ask(host, port, *request):
    for attempt in range(600):
        try:
            connection = http.client.HTTPConnection(host, int(port))
            connection.request(*request, headers={"Content-Type": "application/json"})
            return connection.getresponse().status
        except ConnectionError:
            time.sleep(0.1)

for name in buckets:
    on_gcs = "POST", "/storage/v1/b?project=test", json.dumps({"name": name})
    assert ask("127.0.0.1", upstream, *(on_gcs if scheme == "gs" else ("PUT", f"/{name}"))) == 200
assert ask(host, port, "GET", "/token") == 200
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, run=None):
    """Its result, once that is true. `run` is a process that must not end meanwhile."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert run is None or run.poll() is None, run.communicate()[1]
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def client_settings(folder, **ports):
    """Variables that aim the clients at the emulators and stop every search for credentials."""
    return {
        "NO_GCE_CHECK": "true",
        "CLOUDSDK_CONFIG": str(folder),
        "STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{ports.get('gs') or free_port()}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports.get('s3') or free_port()}",
        "AWS_ACCESS_KEY_ID": "emulator",
        "AWS_SECRET_ACCESS_KEY": "emulator",
        "AWS_DEFAULT_REGION": "us-east-1",
        "no_proxy": "*",
    }


def is_cloud_setting(name):
    return name.startswith(("AWS_", "GOOGLE_", "GCE_", "GCSFS_", "FSSPEC_"))


def clean_environment(settings):
    return {
        name: text for name, text in os.environ.items() if not is_cloud_setting(name)
    } | settings


@contextmanager
def loopback_only():
    """A prefix for commands that puts them in one network namespace; empty where that is denied."""
    script = "ip link set lo up && echo ready && exec cat"
    try:
        holder = subprocess.Popen(
            [
                "unshare",
                "--map-root-user",
                "--net",
                "sh",
                "-c",
                f"command -v nsenter >&2 && {script}",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
    except FileNotFoundError:
        yield []
        return
    with holder:
        enter = ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]
        yield enter if holder.stdout.readline() else []


@contextmanager
def running(command, folder, name, settings=None):
    with open(folder / f"{name}.log", "w") as log:
        environment = clean_environment(settings or client_settings(folder))
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        yield
    finally:
        server.kill()
        server.wait()


@contextmanager
def emulator(scheme, folder, prefix=(), host="127.0.0.1"):
    """A running emulator behind its gate, with the empty buckets `bucket`, `public` and `paid`."""
    gate, upstream = Gate(folder / f"{scheme}-gate", free_port()), str(free_port())
    if scheme == "s3":
        command = ["moto.server", "--host", "127.0.0.1", "--port", upstream]
    else:
        command = ["gcp_storage_emulator", "start", "--host", "127.0.0.1", "--port", upstream]
        command += ["--in-memory", "--quiet"]
    python, where = [*prefix, sys.executable, "-P"], [scheme, host, str(gate.port), upstream]
    script = Path(__file__).with_name("gate.py")
    with ExitStack() as stack:
        stack.enter_context(running([*python, "-m", *command], folder, scheme))
        stack.enter_context(running([*python, script, *where, gate.folder], gate.folder, "gate"))
        buckets = BUCKET, "public", "paid"
        subprocess.run([*python, "-c", _WAIT_THEN_MAKE_BUCKETS, *where, *buckets], check=True)
        yield gate


class Gate:
    """The tests' side of gate.py."""

    def __init__(self, folder, port):
        self.folder, self.port, self._seen = folder, port, 0
        folder.mkdir()
        self.set()

    def set(self, **rules):
        """Replace the rules that hold beside the permanent ones.

        delay: Seconds that each request takes.
        faults: The share of requests, seeded, that get a 429, a 503 or a dropped connection.
        busy_until: The time until which every request gets a 503.
        refuse: A name and a status, with which to answer requests for that object's bytes.
        old: As an older S3 store, reject the newer checksums and conditional writes.
        token: On GCS, require the token that /token hands out.
        preparing: Let anyone write to any bucket.
        """
        (self.folder / "new.json").write_text(json.dumps(rules))
        (self.folder / "new.json").replace(self.folder / "rules.json")

    @contextmanager
    def under(self, **rules):
        """These rules for a while, and a count of requests that starts now."""
        self.reset()
        self.set(**rules)
        try:
            yield
        finally:
            self.set()

    def reset(self):
        self._seen = (self.folder / "requests.jsonl").stat().st_size

    @property
    def requests(self):
        with open(self.folder / "requests.jsonl") as log:
            log.seek(self._seen)
            return [json.loads(line) for line in log]

    @property
    def fetched(self):
        return sum(request["bytes"] for request in self.requests)

    @property
    def gets(self):
        return sum(request["method"] == "GET" for request in self.requests)

    @property
    def most_at_once(self):
        return max(request["with"] for request in self.requests)

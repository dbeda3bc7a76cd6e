"""Bucket emulators on loopback, and a network in which nothing else can be reached."""

import os
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

BUCKET = "bucket"
_REFUSAL = b"HTTP/1.1 %d No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
_WAIT_THEN_MAKE_BUCKET = """
import http.client, sys, time
port, method, path, body = sys.argv[1:]
for attempt in range(600):
    try:
        connection = http.client.HTTPConnection("127.0.0.1", int(port))
        connection.request(method, path, body, {"Content-Type": "application/json"})
        sys.exit(connection.getresponse().status != 200)
    except ConnectionError:
        time.sleep(0.1)
sys.exit("the emulator did not start")
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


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
def emulator(scheme, folder, prefix=()):
    """The port of a running server that holds one empty bucket."""
    port = str(free_port())
    if scheme == "s3":
        command = ["moto.server", "--host", "127.0.0.1", "--port", port]
        creation = ["PUT", f"/{BUCKET}", ""]
    else:
        command = ["gcp_storage_emulator", "start", "--host", "127.0.0.1", "--port", port]
        command += ["--in-memory", "--quiet"]
        creation = ["POST", "/storage/v1/b?project=test", f'{{"name": "{BUCKET}"}}']
    with open(folder / f"{scheme}.log", "w") as log:
        server = subprocess.Popen(
            [*prefix, sys.executable, "-m", *command],
            cwd=folder,
            env=clean_environment(client_settings(folder)),
            stdout=log,
            stderr=log,
        )
    try:
        wait = [*prefix, sys.executable, "-c", _WAIT_THEN_MAKE_BUCKET, port, *creation]
        subprocess.run(wait, check=True)
        yield int(port)
    finally:
        server.kill()
        server.wait()


class Meter(socketserver.ThreadingTCPServer):
    """A relay in front of an emulator that counts what crosses the wire, and can refuse it."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), None)
        self.upstream, self.port = upstream, self.server_address[1]
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def reset(self):
        self._sizes, self._gets = [], []
        self.refusal = None
        """A name and an HTTP status, with which to answer requests for that object's bytes."""

    @property
    def fetched(self):
        return sum(self._sizes)

    @property
    def gets(self):
        return sum(self._gets)

    def finish_request(self, client, address):
        with socket.create_connection(("127.0.0.1", self.upstream)) as server:
            threading.Thread(target=self._requests, args=(client, server), daemon=True).start()
            with suppress(OSError):
                while chunk := server.recv(2**20):
                    self._sizes.append(len(chunk))
                    client.sendall(chunk)

    def _requests(self, client, server):
        with suppress(OSError):
            while chunk := client.recv(2**20):
                self._gets.append(chunk.startswith(b"GET "))
                if self.refusal and self.refusal[0] in chunk and b"\nrange:" in chunk.lower():
                    client.sendall(_REFUSAL % self.refusal[1])
                    break  # Google's emulator serves one connection at a time.
                server.sendall(chunk)
            server.shutdown(socket.SHUT_WR)

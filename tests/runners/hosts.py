"""Hosts on one machine: network namespaces on a bridge of their own, which leads nowhere else."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.runners.datasets import ROOT

_HOLD = ["sh", "-c", "echo ready && exec cat"]
_OWN = ("--net", "--mount", "--uts")
_TEMP = Path("/tmp")


@dataclass(frozen=True)
class Host:
    address: str
    disk: Path
    """What it sees as /tmp, where it sees no other host's files."""
    prefix: list[str]
    """Runs a command there."""
    network: list[str]
    """Runs a command at its address, but with this machine's folders."""


def _enter(process, *kinds):
    return ["nsenter", f"--target={process.pid}", "--user", "--preserve-credentials", *kinds]


def _sh(prefix, script):
    subprocess.run([*prefix, "sh", "-ec", script], check=True)


@contextmanager
def _holding(command):
    with subprocess.Popen([*command, *_HOLD], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as own:
        assert own.stdout.readline()
        yield own


@contextmanager
def hosts(folder, *names, programs=()):
    """A host for each name. `programs` are further folders that all of them need."""
    installed = {ROOT, Path(sys.prefix), Path(sys.base_prefix), *programs}
    with ExitStack() as stack:
        holder = stack.enter_context(_holding(["unshare", "--map-root-user", "--net"]))
        switch, found = _enter(holder, "--net"), {}
        _sh(switch, "ip link add name hub type bridge; ip link set hub up")
        lines = (f"10.0.0.{number} {name}\n" for number, name in enumerate(names, 2))
        (folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *lines]))
        for number, name in enumerate(names, 2):
            process = stack.enter_context(_holding([*switch, "unshare", *_OWN]))
            address, disk = f"10.0.0.{number}", folder / name
            inside, port = _enter(process, *_OWN), f"port{number}"
            _sh(switch, f"ip link add name {port} type veth peer name eth0 netns {process.pid}")
            _sh(switch, f"ip link set {port} master hub up")
            _sh(inside, f"ip addr add {address}/24 dev eth0; ip link set eth0 up")
            _sh(inside, f"ip link set lo up; hostname {name}")
            subprocess.run([*inside, "mount", "--bind", folder / "hosts", "/etc/hosts"], check=True)
            disk.mkdir()
            for path in sorted(path for path in installed if path.is_relative_to(_TEMP)):
                (view := disk / path.relative_to(_TEMP)).mkdir(parents=True, exist_ok=True)
                subprocess.run([*inside, "mount", "--rbind", path, view], check=True)
            subprocess.run([*inside, "mount", "--rbind", disk, _TEMP], check=True)
            prefix = [*inside, "env", f"--chdir={_TEMP}", f"TMPDIR={_TEMP}"]
            found[name] = Host(address, disk, prefix, _enter(process, "--net"))
        yield found


@contextmanager
def serving(host, name, command, environment):
    """A program on a host, which ends with all its children."""
    with open(host.disk / f"{name}.log", "w") as log:
        options = {"env": environment, "stdout": log, "stderr": log, "start_new_session": True}
        process = subprocess.Popen([*host.prefix, *command], **options)
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()

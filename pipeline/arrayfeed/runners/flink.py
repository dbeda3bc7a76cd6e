"""A Flink cluster, reached through Beam's job server and watched through its REST API."""

import http.client
import json
import os
import shutil
import urllib.parse
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arrayfeed.errors import ArrayfeedError, UsageError
from arrayfeed.progress import Emit, Note, repeating
from arrayfeed.runners.base import Build, job_failure
from arrayfeed.runners.jobs import ClusterJob, ClusterRunner, places

SHARED_DISK = "shared_disk"
"""The experiment by which a user vouches that the workers mount this machine's disk."""

_OWN_DISKS = {"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "vfat", "xfs", "zfs"}
_DEFAULTS = {
    # Pipelined exchanges can deadlock where a stage waits for a side input, as tf.Transform's do.
    "execution_mode_for_batch": "BATCH_FORCED",
    # Up to one Python process per core of a TaskManager, where Beam would have all slots share one.
    "sdk_worker_parallelism": 0,
    # Without this, workers stop between stages and import TensorFlow again for the next. Keep it
    # below the cluster's restart delay, or a restarted job is handed the very worker that died.
    "environment_cache_millis": 3000,
    "expansion_port": -1,  # Unused, and it would listen on every interface.
    "job_server_jvm_properties": "-XX:TieredStopAtLevel=1",  # Too short-lived to optimize.
}
_ENDED = ("FINISHED", "FAILED", "CANCELED")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Cluster:
    """The calls that Beam does not make for us. They raise OSError if nothing answers."""

    url: str

    @classmethod
    def at(cls, master: str) -> "Cluster":
        return cls((master if "://" in master else f"http://{master}").rstrip("/"))

    @property
    def is_on_this_machine(self) -> bool:
        return urllib.parse.urlsplit(self.url).hostname in _LOOPBACK

    def slots_and_version(self) -> tuple[int, str]:
        """All task slots, busy or free, and Flink's version as `major.minor`."""
        overview = self.call("overview")
        return overview["slots-total"], ".".join(overview["flink-version"].split(".")[:2])

    def job_id(self, name: str) -> str | None:
        jobs = self.call("jobs/overview")["jobs"]
        return next((job["jid"] for job in jobs if job["name"] == name), None)

    def living_jobs(self) -> list[ClusterJob]:
        jobs = (job for job in self.call("jobs/overview")["jobs"] if job["state"] not in _ENDED)
        return [ClusterJob(job["jid"], job["name"], job["state"] == "CANCELLING") for job in jobs]

    def page(self, job_id: str | None) -> str:
        return f"{self.url}/#/job/{job_id}/overview" if job_id else self.url

    def failure(self, job_id: str) -> str:
        """The stack trace of the failure that ended a job, if one did."""
        entries = self.call(f"jobs/{job_id}/exceptions")["exceptionHistory"]["entries"]
        return str(entries[0]["stacktrace"]) if entries else ""

    def cancel(self, job_id: str) -> None:
        self.call(f"jobs/{job_id}?mode=cancel", method="PATCH")

    def call(self, path: str, method: str = "GET") -> Any:
        proxies = urllib.request.ProxyHandler({} if self.is_on_this_machine else None)
        request = urllib.request.Request(f"{self.url}/{path}", method=method)
        try:
            with urllib.request.build_opener(proxies).open(request, timeout=20) as response:
                return dict(json.load(response))
        except (http.client.HTTPException, ValueError, TypeError) as error:
            raise OSError("the answer is not Flink's") from error


class FlinkRunner(ClusterRunner):
    name = "FlinkRunner"
    cancel_seconds = 20

    @property
    def cluster(self) -> Cluster:
        return Cluster.at(self.given["flink_master"])

    def check_flags(self) -> None:
        super().check_flags()
        if self.given.get("flink_master", "[auto]").strip() in ("[auto]", "[local]"):
            raise UsageError(
                "FlinkRunner needs --flink_master HOST:PORT, the cluster's REST address. "
                "`deploy/flink/cluster.sh start` starts a cluster and prints the flags for it."
            )
        if not self.given.keys() & {"environment_type", "environment_config"}:
            raise UsageError(
                "Beam's default worker image holds no arrayfeed. Pass --environment_type EXTERNAL "
                "--environment_config HOST:PORT for a worker pool, or --environment_type DOCKER "
                "--environment_config IMAGE. docs/guides/flink.md describes both."
            )
        jar = self.given.get("flink_job_server_jar")
        if jar and "://" not in jar and not Path(jar).is_file():
            raise UsageError(f"--flink_job_server_jar is {jar}, which does not exist.")

    def check(self, inputs: list[str], output: str, work: str) -> None:
        if SHARED_DISK not in ",".join(self.given.get("experiments", ())).split(","):
            for key, path in places(inputs, output, work):
                if self.given.get("environment_type", "DOCKER") == "DOCKER":
                    _check_in_bucket(key, path)
                elif not self.cluster.is_on_this_machine:
                    _check_shared(key, path)
        java = self.given.get("job_server_java_launcher", "java")
        if not (
            self.given.keys() & {"job_endpoint", "flink_submit_uber_jar"} or shutil.which(java)
        ):
            raise UsageError(
                f"Beam's job server for Flink needs Java, and `{java}` was not found. "
                "Install Java 11 or 17."
            )
        self._cluster_defaults()

    def _cluster_defaults(self) -> dict[str, object]:
        try:
            slots, version = self.cluster.slots_and_version()
        except (OSError, KeyError, ValueError) as error:
            raise UsageError(
                f"No Flink cluster answers at {self.cluster.url} ({error}). "
                "Start it, or correct --flink_master."
            ) from error
        if not slots and "parallelism" not in self.given:
            raise UsageError(
                f"The Flink cluster at {self.cluster.url} has no task slots. Start a TaskManager, "
                "or pass --parallelism if the cluster starts them on demand."
            )
        self._check_version(version)
        if self.given.keys() & {"flink_job_server_jar", "job_endpoint"}:
            return {"parallelism": slots}
        return {"parallelism": slots, "flink_version": version}

    def _check_version(self, version: str) -> None:
        """A job server that the user chose may suit another release of Flink 1."""
        from arrayfeed.beam_internals import beam

        known = beam.options.pipeline_options.FlinkRunnerOptions.PUBLISHED_FLINK_VERSIONS
        chosen = self.given.keys() & {"flink_job_server_jar", "flink_version"}
        may_suit = "job_endpoint" in self.given or (chosen and version.startswith("1."))
        if version not in known and not may_suit:
            raise UsageError(
                f"The cluster at {self.cluster.url} runs Flink {version}, and Beam "
                f"{beam.__version__} supports Flink {', '.join(known)}. Use one of those."
            )

    def _run(self, stage: str, build: Build, emit: Emit) -> None:
        from arrayfeed.beam_internals import beam, own_job_server

        name = self.job_name(stage)
        options = self.options(_DEFAULTS | self._cluster_defaults(), job_name=name)
        pipeline = beam.Pipeline(self.name, options)
        build(pipeline)
        found: list[str] = []

        def announce() -> None:
            """Beam does not tell Flink's id of a job, so look for its name while it runs."""
            if not found and (job_id := self.cluster.job_id(name)):
                found.append(job_id)
                emit(Note(f"Watch the {stage} job at {self.cluster.page(job_id)}"))

        try:
            # The job server stops first, so that it cannot submit the job after the cancel.
            with self.owning(name, emit), repeating(announce, 0.25), own_job_server(pipeline):
                pipeline.run().wait_until_finish()
        except Exception as error:
            raise self._failure(stage, name, error) from error

    def living_jobs(self) -> list[ClusterJob]:
        return self.cluster.living_jobs()

    def request_cancel(self, job: ClusterJob) -> None:
        """Through Flink itself: Beam's cancel only stops the job server's wait for the job."""
        self.cluster.cancel(job.id)

    def how_to_cancel(self, job_id: str | None, name: str) -> str:
        return f"You can cancel it at {self.cluster.page(job_id)}"

    def _failure(self, stage: str, name: str, error: Exception) -> ArrayfeedError:
        job_id, report = None, str(error)
        with suppress(OSError):
            job_id = self.cluster.job_id(name)
            report = (job_id and self.cluster.failure(job_id)) or report
        return job_failure(stage, self.cluster.page(job_id), report)


def _check_in_bucket(key: str, path: str) -> None:
    if "://" not in path:
        raise UsageError(
            f"`{key}` is {path}, but Beam mounts no folder into Docker workers. Use a gs:// or "
            "s3:// path, or a worker pool with --environment_type EXTERNAL. If the image does "
            f"mount that folder, pass --experiments {SHARED_DISK}."
        )


def _check_shared(key: str, path: str) -> None:
    if kind := own_disk_type(path):
        raise UsageError(
            f"`{key}` is {path}, on this machine's own disk ({kind}), where the cluster's workers "
            "cannot reach it. Use a bucket, or a folder that every machine mounts at the same "
            f"path. If the workers do mount this disk, pass --experiments {SHARED_DISK}."
        )


def own_disk_type(path: str, table: Path = Path("/proc/mounts")) -> str | None:
    """The file system's type if it is an unshared one; None if it is shared, or unknown."""
    if "://" in path or not table.exists():
        return None
    mounts = (line.split()[1:3] for line in table.read_text().splitlines())
    types = {Path(point.replace(r"\040", " ")): kind for point, kind in mounts}
    real = Path(os.path.realpath(path))
    kind = next((types[folder] for folder in (real, *real.parents) if folder in types), None)
    return kind if kind in _OWN_DISKS else None

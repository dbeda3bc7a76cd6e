"""The few calls to a Flink cluster's REST API that Beam does not make for us."""

import json
import urllib.parse
import urllib.request
from dataclasses import dataclass
from typing import Any

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Cluster:
    """Calls raise OSError if the JobManager does not answer."""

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
        with urllib.request.build_opener(proxies).open(request, timeout=20) as response:
            try:
                return json.load(response)
            except ValueError as error:
                raise OSError("the answer is not Flink's") from error

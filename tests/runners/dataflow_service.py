"""`dataflow_service.py PORT FOLDER`: a stand-in for Dataflow's REST API that runs its jobs.

Each job's staged pipeline runs in a fresh process, on Beam's own engine. As the service does, it
refuses a cancel while a job is only starting.

FOLDER/rules.json says how jobs go, and FOLDER/jobs.json lists them:

    starting: Seconds for which a new job cannot be cancelled.
    hold: Jobs do not end, unless they are cancelled.
    deaf: Seconds for which questions about a new job fail.
    deny, fail: A submission is refused; a job fails.
"""

import json
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TRACE = 'Traceback (most recent call last):\n  File "x.py", line 1\nMemoryError: no room'
LIVING = ("JOB_STATE_PENDING", "JOB_STATE_RUNNING", "JOB_STATE_CANCELLING")
WORKER = """
import sys, fsspec
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import python_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

with fsspec.open(sys.argv[1]) as file:
    pipeline = beam_runner_api_pb2.Pipeline.FromString(file.read())
for environment in pipeline.components.environments.values():
    environment.urn, environment.payload = python_urns.EMBEDDED_PYTHON, b""
FnApiRunner().run_via_runner_api(pipeline, PipelineOptions([])).wait_until_finish()
__import__("os")._exit(0)
"""
jobs = {}


def rules():
    return json.loads((folder / "rules.json").read_text())


def change(job, **fields):
    with saving:
        job.update(fields)
        (folder / "new.json").write_text(json.dumps(list(jobs.values())))
        (folder / "new.json").replace(folder / "jobs.json")


def work(job):
    time.sleep(rules().get("starting", 0))
    change(job, currentState="JOB_STATE_RUNNING")
    while rules().get("hold") and job["currentState"] == "JOB_STATE_RUNNING":
        time.sleep(0.1)
    if job["currentState"] == "JOB_STATE_CANCELLING":
        time.sleep(1)
        return change(job, currentState="JOB_STATE_CANCELLED")
    error = TRACE
    if not rules().get("fail"):
        url = job["environment"]["sdkPipelineOptions"]["options"]["pipelineUrl"]
        done = subprocess.run([sys.executable, "-P", "-c", WORKER, url], capture_output=True)
        error = done.stderr.decode() if done.returncode else ""
    return change(job, currentState=f"JOB_STATE_{'FAILED' if error else 'DONE'}", error=error)


def shown(job):
    return {key: job[key] for key in ("id", "name", "currentState", "clientRequestId")}


class Service(BaseHTTPRequestHandler):
    def do_POST(self):
        job = self.body()
        if rules().get("deny"):
            return self.refuse(403, "Permission denied")
        jobs[job_id := f"job{len(jobs)}"] = job
        change(job, id=job_id, currentState="JOB_STATE_PENDING", born=time.time(), cancels=0)
        threading.Thread(target=work, args=[job], daemon=True).start()
        return self.answer(shown(job))

    def do_GET(self):
        job_id, _, rest = self.path.partition("?")[0].partition("/jobs/")[2].partition("/")
        if not job_id:
            living = [shown(job) for job in jobs.values() if job["currentState"] in LIVING]
            return self.answer({"jobs": living})
        job = jobs[job_id]
        if time.time() < job["born"] + rules().get("deaf", 0):
            return self.refuse(403, "Quota exceeded for requests a minute.")
        if rest == "messages":
            error = {"messageImportance": "JOB_MESSAGE_ERROR", "time": "1"}
            messages = [error | {"messageText": job["error"]}] if job.get("error") else []
            return self.answer({"jobMessages": messages})
        return self.answer(shown(job))

    def do_PUT(self):
        job = jobs[self.path.partition("?")[0].rpartition("/")[2]]
        assert self.body()["requestedState"] == "JOB_STATE_CANCELLED"
        change(job, cancels=job["cancels"] + 1)
        if job["currentState"] != "JOB_STATE_RUNNING":
            return self.refuse(400, "Workflow modification failed: it has not started.")
        change(job, currentState="JOB_STATE_CANCELLING")
        return self.answer(shown(job))

    def body(self):
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

    def refuse(self, status, message):
        self.answer({"error": {"code": status, "message": message}}, status)

    def answer(self, content, status=200):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())


if __name__ == "__main__":
    folder, saving = Path(sys.argv[2]), threading.Lock()
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Service)
    change({})
    server.serve_forever()

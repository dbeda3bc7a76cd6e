"""Submits four jobs to a stand-in for Dataflow's REST API, and prints what each side saw."""

import json
import os
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from apache_beam.internal.gcp import auth

from arrayfeed import storage
from arrayfeed.beam_internals import beam
from arrayfeed.errors import ArrayfeedError
from arrayfeed.runners import choose_runner

TRACE = 'Traceback (most recent call last):\n  File "x.py", line 1\nMemoryError: no room'
submitted, cancelled = [], []


class Service(BaseHTTPRequestHandler):
    """A job's id is its stage, and the stage says how the job goes."""

    def do_POST(self):
        job = self.body()
        stage = job["name"].split("-")[1]
        if stage == "denied":
            return self.answer({"error": {"message": "Permission denied"}}, 403)
        submitted.append(job)
        return self.answer({"id": stage, "currentState": "JOB_STATE_RUNNING"})

    def do_GET(self):
        stage, _, rest = self.path.partition("?")[0].partition("/jobs/")[2].partition("/")
        if rest == "messages":
            error = {"messageImportance": "JOB_MESSAGE_ERROR", "messageText": TRACE, "time": "1"}
            return self.answer({"jobMessages": [error] if stage == "failed" else []})
        return self.answer({"id": stage, "currentState": f"JOB_STATE_{stage.upper()}"})

    def do_PUT(self):
        cancelled.append([self.path.partition("?")[0], self.body()["requestedState"]])
        self.answer({})

    def body(self):
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

    def answer(self, content, status=200):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())


def outcome(runner, stage):
    said = []

    def notify(message):
        said.append(message)
        if stage == "running":
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()

    try:
        runner.run(stage, lambda pipeline: pipeline | beam.Create([1]) | beam.Map(abs), notify)
    except (ArrayfeedError, KeyboardInterrupt) as error:
        said.append(f"{type(error).__name__}: {error}")
    return said


def main():
    auth._Credentials._credentials_init = True  # Anonymous, with no search for credentials.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Service)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    endpoint = f"--dataflow_endpoint=http://localhost:{server.server_port}"
    runner = choose_runner([*sys.argv[1:], "--no_auth", endpoint])
    said = {stage: outcome(runner, stage) for stage in ("done", "failed", "denied", "running")}
    staged = [info.path for info in storage.walk(runner.given["temp_location"])]
    print(json.dumps({"said": said, "jobs": submitted, "cancelled": cancelled, "staged": staged}))


if __name__ == "__main__":
    main()

"""The command against a stand-in for Dataflow, with federated credentials, in a closed network."""

import json
import signal
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.runners.datasets import (
    ARRAYFEED,
    EVERY_STAGE,
    FEW_ERRANDS,
    assert_same_dataset,
    copy_command,
    write_job,
)
from tests.runners.test_dataflow import FLAGS
from tests.storage import servers
from tests.storage.servers import wait_for

pytestmark = pytest.mark.slow
CANCEL = "gcloud dataflow jobs cancel {} --project my-project --region us-central1"
ONE_JOB = {"features": {"x": {"path": "x"}}, "split": {"fractions": {"train": 1}}}


def federated_credentials(folder, port):
    """Of a kind that TensorFlow's own gs:// client does not accept."""
    (folder / "subject").write_text("subject-token")
    content = {
        "type": "external_account",
        "audience": "//iam.googleapis.com/locations/global/workloadIdentityPools/a/providers/b",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"http://127.0.0.1:{port}/token",
        "credential_source": {"file": str(folder / "subject")},
    }
    (folder / "credentials.json").write_text(json.dumps(content))
    path = str(folder / "credentials.json")
    return {"GOOGLE_APPLICATION_CREDENTIALS": path, "GOOGLE_CLOUD_PROJECT": "my-project"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("dataflow"), servers.free_port()
    script = Path(__file__).with_name("dataflow_service.py")
    with servers.loopback_only() as prefix, servers.emulator("gs", folder, prefix) as gate:
        if not prefix:
            pytest.skip("needs a network namespace, to be sure that no client reaches outside")
        settings = servers.client_settings(folder, gs=gate.port)
        settings |= federated_credentials(folder, gate.port)
        gate.set(token=True)
        command = [*prefix, sys.executable, "-P", script, str(port), folder]
        with servers.running(command, folder, "service", settings):
            wait_for((folder / "jobs.json").exists)
            flags = [*FLAGS, f"--dataflow_endpoint=http://localhost:{port}"]
            environment = servers.clean_environment(settings)
            yield SimpleNamespace(folder=folder, prefix=prefix, flags=flags, env=environment)


class Case:
    """One output, and the jobs since the test began."""

    def __init__(self, service, folder):
        self.service, self.folder = service, folder
        self.url = f"gs://{servers.BUCKET}/{uuid.uuid4().hex}"
        self._earlier = 0
        self._earlier = len(self.jobs)
        self.set()

    def set(self, **rules):
        (self.folder / "rules.json").write_text(json.dumps(rules))
        (self.folder / "rules.json").replace(self.service.folder / "rules.json")

    @property
    def jobs(self):
        return json.loads((self.service.folder / "jobs.json").read_text())[self._earlier :]

    def prepare(self, **changes):
        self.config, _ = write_job(self.folder, files=2, rows=40, **changes)
        self.call(*copy_command(self.folder / "data", f"{self.url}/data"))

    def call(self, *command):
        subprocess.run([*self.service.prefix, *command], env=self.service.env, check=True)

    @contextmanager
    def running(self, *flags, program=(ARRAYFEED,)):
        paths = "--input", f"{self.url}/data", "--output", f"{self.url}/out"
        command = [*self.service.prefix, *program, "run", self.config, *paths, *self.service.flags]
        options = {"env": self.service.env, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([*command, *flags], stdout=subprocess.DEVNULL, **options) as run:
            try:
                yield run
            finally:
                run.kill()

    def run(self, status=0, **options):
        with self.running(**options) as run:
            return finish(run, status)

    def assert_as_local(self):
        self.call(ARRAYFEED, "run", self.config, "--quiet")
        self.call(*copy_command(f"{self.url}/out", self.folder / "copy"))
        assert_same_dataset(self.folder / "copy", self.folder / "out")


@pytest.fixture
def case(service, tmp_path):
    yield (own := Case(service, tmp_path))
    own.set(fail=True)


def finish(run, status):
    messages = run.communicate(timeout=600)[1]
    assert run.returncode == status and "Traceback" not in messages, messages
    return messages


def stages(case):
    return [job["name"].split("-")[1] for job in case.jobs]


def test_every_stage_runs_as_a_job_and_gives_the_local_dataset(case):
    case.prepare(split=EVERY_STAGE["split"] | {"folds": 2})
    messages = case.run(program=FEW_ERRANDS)
    assert stages(case) == ["scan", "select", "folds", "fit", "fit", "write", "commit"]
    page = f"https://console.cloud.google.com/dataflow/jobs/us-central1/{case.jobs[0]['id']}"
    assert f"Watch the scan job at {page}?project=my-project" in messages
    [pool] = case.jobs[0]["environment"]["workerPools"]
    assert [image["containerImage"] for image in pool["sdkHarnessContainerImages"]] == ["worker:1"]
    assert pool["machineType"] == "n2-standard-4" and pool["diskType"].endswith("/pd-ssd")
    case.assert_as_local()
    assert not (case.folder / "copy/.arrayfeed").exists()


def test_what_fits_nothing_needs_no_job_and_a_silent_service_cancels_none(case):
    features = {"x": {"path": "x", "steps": ["log"]}}
    case.prepare(**ONE_JOB | {"features": features, "preprocessing_fn": "mine.py:double"})
    (case.folder / "mine.py").write_text("def double(inputs):\n    return {'x': 2 * inputs['x']}")
    case.set(deaf=7)
    assert "Dataflow does not say how the scan job is doing" in case.run()
    assert stages(case) == ["scan", "write"]
    assert not any(job["cancels"] for job in case.jobs)
    case.assert_as_local()


def test_a_refusal_and_a_failure_are_one_message_each(case):
    case.prepare(**ONE_JOB)
    case.set(deny=True)
    messages = case.run(status=1)
    assert "Permission denied" in messages
    case.set(fail=True)
    messages += case.run(status=1)
    assert "The scan job failed: MemoryError: no room\n" in messages
    assert "may still be running" not in messages


def test_an_interrupt_keeps_asking_until_a_young_job_is_cancelled(case):
    case.prepare(**ONE_JOB)
    case.set(starting=7, hold=True)
    with case.running() as run:
        wait_for(lambda: case.jobs, run)
        run.send_signal(signal.SIGINT)
        messages = finish(run, 130)
    [job] = case.jobs
    assert job["cancels"] > 1 and job["currentState"].startswith("JOB_STATE_CANCELL")
    assert "Cancelling" in messages and "may still be running" not in messages


def test_a_job_that_lives_on_is_named_and_a_rerun_waits_for_it(case):
    case.prepare(**ONE_JOB)
    case.set(starting=12, hold=True)
    with case.running("--quiet") as run:
        wait_for(lambda: case.jobs, run)
        run.send_signal(signal.SIGINT)
        wait_for(lambda: case.jobs[0]["cancels"], run)
        run.send_signal(signal.SIGINT)
        command = CANCEL.format(case.jobs[0]["id"])
        assert f"may still be running. To cancel it: {command}" in finish(run, 130)
    with case.running() as run:
        line = next(line for line in run.stderr if line.startswith("Waiting for"))
        assert command in line and stages(case) == ["scan"]
        case.set()
        finish(run, 0)
    assert stages(case) == ["scan", "write"]
    case.assert_as_local()

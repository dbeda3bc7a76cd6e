"""Choosing a runner, its early refusals, and the local runner at work."""

import gc
import pickle
import socketserver
import subprocess
import sys
import threading
import weakref
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from arrayfeed.beam_internals import beam
from arrayfeed.errors import ArrayfeedError, UsageError
from arrayfeed.runners import choose_runner, flink
from arrayfeed.runners.base import job_failure
from arrayfeed.runners.flink import own_disk_type
from arrayfeed.runners.pool import Outcome
from tests.storage.servers import free_port

FLINK = "--runner FlinkRunner --environment_type EXTERNAL --flink_master"
DATAFLOW = (
    "--runner DataflowRunner --project p --region r --temp_location gs://b/t "
    "--sdk_container_image image"
)
MEETING = threading.Barrier(3, timeout=60)


def test_the_default_runner_is_chosen_without_beam():
    script = (
        "import sys; from arrayfeed.runners import choose_runner; runner = choose_runner([]);"
        "runner.check(['in'], 'out', 'work'); runner.activate();"
        "assert runner.is_local;"
        "assert 'apache_beam' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("--runer FlinkRunner", "--runer is not an option.*Did you mean --runner"),
        ("--direct_num 2", "--direct_num is not an option"),
        ("stray", "stray is not an option"),
        ("--dry-run", "--dry-run is not an option.*See `arrayfeed run --help`"),
        ("--runner SparkRunner", "Unknown runner 'SparkRunner'"),
        ("--direct_num_workers many", "invalid int value: 'many'"),
        ("--direct_num_workers=-1", "expected 1 or more"),
        ("--direct_running_mode multi_processing", "a worker process for each core"),
        ("--flink_master localhost:8081", "Pass --runner FlinkRunner"),
        ("--streaming", "--streaming cannot be used"),
        ("--runner FlinkRunner", "needs --flink_master"),
        ("--runner FlinkRunner --flink_master localhost:1", "--environment_type EXTERNAL"),
        (f"{FLINK} localhost:1 --flink_job_server_jar no.jar", "no.jar, which does not exist"),
        ("--runner DataflowRunner --project p", "needs --region REGION, --temp_location"),
        (f"{DATAFLOW} --temp_location /tmp", "needs a gs:// folder"),
        (f"{DATAFLOW} --dry_run true", "--dry_run cannot be used"),
    ],
)
def test_bad_options_are_refused(args, message):
    with pytest.raises(UsageError, match=message):
        choose_runner(args.split())


def test_a_runner_pickles_and_does_not_show_secrets():
    runner = choose_runner(["--s3_secret_access_key", "hush", "--direct_num_workers", "5"])
    copy = pickle.loads(pickle.dumps(runner))
    assert (copy, copy.workers) == (runner, 5)
    assert "hush" not in repr(runner)


def test_the_users_options_override_the_defaults():
    runner = choose_runner(f"{DATAFLOW} --worker_machine_type big".split())
    options = runner.options({"machine_type": "small", "disk_size_gb": 50}).get_all_options()
    assert (options["machine_type"], options["disk_size_gb"]) == ("big", 50)


def meet(task):
    MEETING.wait()
    assert not [c for c in psutil.Process().net_connections() if c.laddr.ip in ("::", "0.0.0.0")]


def test_local_workers_run_at_once_and_open_no_port():
    runner = choose_runner(["--runner", "DirectRunner", "--direct_num_workers", "3"])
    runner.run("meet", lambda pipeline: pipeline | beam.Create(range(3)) | beam.Map(meet), print)


def test_a_failed_stage_raises_and_lets_go_of_its_pipeline():
    pipelines = []

    def build(pipeline):
        pipelines.append(weakref.ref(pipeline))
        pipeline | beam.Create([0]) | beam.Map(lambda task: 1 / task)

    with pytest.raises(ZeroDivisionError) as caught:
        choose_runner([]).run("divide", build, print)
    gc.collect()
    assert caught.value.__traceback__ and pipelines[0]() is None


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (("/data/x.npy", "gs://b/out", "gs://b/work"), "`input` is /data/x.npy"),
        (("gs://b/x.npy", "/out", "gs://b/work"), "`output` is /out"),
        (("gs://b/x.npy", "gs://b/out", "/work"), "`work_dir` is /work"),
    ],
)
def test_dataflow_refuses_what_its_workers_cannot_reach(paths, message):
    with pytest.raises(UsageError, match=message):
        choose_runner(DATAFLOW.split()).check([paths[0]], *paths[1:])


def test_flink_elsewhere_refuses_this_machines_disk_unless_vouched_for(monkeypatch):
    args = f"{FLINK} 127.0.0.1:{free_port()} --flink_submit_uber_jar".split()
    monkeypatch.setattr(flink.Cluster, "is_on_this_machine", False)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(flink, "own_disk_type", {"/out": "ext4"}.get)
    with pytest.raises(UsageError, match=r"`output` is /out, on this machine's own disk \(ext4\)"):
        choose_runner(args).check(["/nfs/in"], "/out", "/nfs/work")
    with pytest.raises(UsageError, match="No Flink cluster answers at"):
        choose_runner([*args, "--experiments=shared_disk"]).check([], "/out", "/nfs/work")


@pytest.mark.parametrize("flags", ["", "--flink_job_server_jar https://host/server.jar"])
def test_a_flink_that_beam_does_not_support_is_refused(flags):
    class Overview(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"slots-total": 2, "flink-version": "2.1.0"}')

    with HTTPServer(("127.0.0.1", 0), Overview) as server:
        threading.Thread(target=server.handle_request).start()
        args = f"{FLINK} 127.0.0.1:{server.server_port} --flink_submit_uber_jar {flags}"
        with pytest.raises(UsageError, match=r"runs Flink 2\.1, .* supports Flink .*1\.19, 1\.20"):
            choose_runner(args.split()).check([], "/out", "/work")


@pytest.mark.parametrize("flags", ["--environment_type DOCKER", "--environment_config image"])
def test_docker_workers_need_bucket_paths_even_on_this_machine(flags):
    runner = choose_runner(f"--runner FlinkRunner --flink_master localhost:1 {flags}".split())
    with pytest.raises(UsageError, match=r"`work_dir` is /work, but Beam mounts no folder"):
        runner.check(["s3://b/in"], "s3://b/out", "/work")


def test_a_flink_master_that_does_not_speak_http_is_explained():
    class Greeting(socketserver.StreamRequestHandler):
        def handle(self):
            self.rfile.readline()
            self.wfile.write(b"SSH-2.0-OpenSSH\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Greeting) as server:
        threading.Thread(target=server.handle_request).start()
        args = f"{FLINK} 127.0.0.1:{server.server_address[1]} --flink_submit_uber_jar"
        with pytest.raises(UsageError, match="No Flink cluster answers"):
            choose_runner(args.split()).check([], "/out", "/work")


def test_a_library_that_exits_is_an_error_with_a_cause():
    with pytest.raises(ArrayfeedError, match=r"called sys\.exit\(2\)"):
        Outcome.of(lambda: sys.exit(2)).unwrap()


@pytest.mark.parametrize(
    ("flags", "disk"),
    [("", "pd-ssd"), ("--machine_type n4-standard-4", None), ("--worker_disk_type mine", "mine")],
)
def test_dataflows_disk_is_fast_where_the_machine_takes_it(flags, disk, monkeypatch):
    monkeypatch.setattr(beam, "Pipeline", lambda runner, options: options.get_all_options())
    found = choose_runner(f"{DATAFLOW} {flags}".split()).pipeline("write")["disk_type"]
    assert (found and found.rpartition("/")[2]) == disk


def test_the_deepest_mount_decides_whether_a_disk_is_shared(tmp_path):
    table = tmp_path / "mounts"
    table.write_text("/dev/a / ext4 rw 0 0\nhost:/x /lab\\040data nfs4 rw 0 0\n")
    assert own_disk_type("/lab data/new/folder", table) is None
    assert own_disk_type("/lab database", table) == "ext4"
    assert own_disk_type("gs://bucket/x", table) is None


def test_a_failure_report_is_cut_down_to_pythons_error():
    report = (
        "java.lang.RuntimeException: Error received from SDK harness: Traceback\n"
        '  File "x.py", line 1\n'
        "ModuleNotFoundError: No module named 'arrayfeed'\n"
        "\tat org.apache.beam.Something(Something.java:1)\n"
        "Caused by: java.lang.IllegalStateException: Already closed\n"
    )
    assert str(job_failure("write", "PAGE", report)).splitlines() == [
        "The write job failed: ModuleNotFoundError: No module named 'arrayfeed'",
        "Its logs are at PAGE",
        "Install the same arrayfeed on the workers as on this machine.",
    ]

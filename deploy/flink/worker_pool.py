"""Starts a Python worker whenever a TaskManager on this machine asks for one.

Beam's own pool listens on every interface, passes workers none of the job's options (an S3
endpoint, say) and imports TensorFlow anew for each. Usage: python worker_pool.py PORT
"""

import multiprocessing
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.process import BaseProcess
from typing import Any

import grpc
from apache_beam.portability.api import (
    beam_fn_api_pb2,
    beam_fn_api_pb2_grpc,
    beam_provision_api_pb2,
    beam_provision_api_pb2_grpc,
)
from apache_beam.runners.worker import sdk_worker_main
from google.protobuf import json_format, text_format

# Workers are forked from a process that has only imported these. It has not imported arrayfeed,
# so each job gets the source as it is then.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["tensorflow_transform.beam"])


class WorkerPool(beam_fn_api_pb2_grpc.BeamFnExternalWorkerPoolServicer):
    def __init__(self) -> None:
        self._workers: dict[tuple[str, str], BaseProcess] = {}

    def StartWorker(self, request: Any, context: Any) -> Any:
        worker = PROCESSES.Process(target=work, args=(environment_for(request),), daemon=True)
        worker.start()
        self._workers[context.peer(), request.worker_id] = worker
        return beam_fn_api_pb2.StartWorkerResponse()

    def StopWorker(self, request: Any, context: Any) -> Any:
        # Each TaskManager numbers its workers from 1, so the id alone would stop another's.
        if worker := self._workers.pop((context.peer(), request.worker_id), None):
            worker.kill()
            worker.join()
        return beam_fn_api_pb2.StopWorkerResponse()


def environment_for(request: Any) -> dict[str, str]:
    """The variables by which Beam's container images hand a worker its job."""
    with grpc.insecure_channel(request.provision_endpoint.url) as channel:
        provision = beam_provision_api_pb2_grpc.ProvisionServiceStub(channel).GetProvisionInfo(
            beam_provision_api_pb2.GetProvisionInfoRequest(),
            metadata=[("worker_id", request.worker_id)],
        )
    return {
        "WORKER_ID": request.worker_id,
        "PIPELINE_OPTIONS": json_format.MessageToJson(provision.info.pipeline_options),
        "RUNNER_CAPABILITIES": " ".join(provision.info.runner_capabilities),
        "CONTROL_API_SERVICE_DESCRIPTOR": text_format.MessageToString(request.control_endpoint),
        "LOGGING_API_SERVICE_DESCRIPTOR": text_format.MessageToString(request.logging_endpoint),
    }


def work(environment: dict[str, str]) -> None:
    os.environ.update(environment)
    try:
        sdk_worker_main.main([])
    finally:
        os._exit(0)  # If the TaskManager died, threads that wait for it would never end.


def serve(port: int) -> None:
    first = PROCESSES.Process(target=os.getpid)  # Has the imports done before the port opens.
    first.start()
    first.join()
    server = grpc.server(ThreadPoolExecutor(), options=[("grpc.so_reuseport", 0)])
    beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(WorkerPool(), server)
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    signal.signal(signal.SIGTERM, lambda *_: server.stop(None))
    server.wait_for_termination()


if __name__ == "__main__":
    serve(int(sys.argv[1]))

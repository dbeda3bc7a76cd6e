"""Amazon S3 and the stores that speak its protocol."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import boto3
from boto3.exceptions import Boto3Error
from botocore import exceptions
from botocore.config import Config

from arrayfeed.beam_internals import beam
from arrayfeed.storage.base import CONNECTIONS, FileInfo, failure, split

_BROKEN_STREAM = (
    exceptions.IncompleteReadError,
    exceptions.ReadTimeoutError,
    exceptions.ResponseStreamingError,
)


class S3Store:
    def __init__(self, options: Any) -> None:
        # Beam's own client has these settings too, but a fixed pool of ten connections.
        s3 = options.view_as(beam.options.pipeline_options.S3Options)
        with _os_errors("s3://"):
            self._client = boto3.session.Session().client(
                "s3",
                aws_access_key_id=s3.s3_access_key_id,
                aws_secret_access_key=s3.s3_secret_access_key,
                aws_session_token=s3.s3_session_token,
                endpoint_url=s3.s3_endpoint_url,
                region_name=s3.s3_region_name,
                api_version=s3.s3_api_version,
                use_ssl=not s3.s3_disable_ssl,
                verify=s3.s3_verify,
                config=Config(max_pool_connections=CONNECTIONS),
            )

    def head(self, url: str) -> FileInfo:
        with _os_errors(url):
            found = self._client.head_object(**_address(url))
        return FileInfo(url, found["ContentLength"], found["ETag"])

    def list(self, prefix: str, *, deep: bool, page: int = 1000) -> Iterator[FileInfo | str]:
        bucket, key = split(prefix)
        query = {"Bucket": bucket, "Prefix": key} | ({} if deep else {"Delimiter": "/"})
        pages = self._client.get_paginator("list_objects_v2")
        with _os_errors(prefix):
            for found in pages.paginate(**query, PaginationConfig={"PageSize": page}):
                for item in found.get("Contents", ()):
                    yield FileInfo(f"s3://{bucket}/{item['Key']}", item["Size"], item["ETag"])
                for item in found.get("CommonPrefixes", ()):
                    yield f"s3://{bucket}/{item['Prefix']}"

    def get(self, url: str, start: int, stop: int, version: str | None = None) -> bytes:
        request = _address(url) | {"Range": f"bytes={start}-{stop - 1}"}
        if version:
            request["IfMatch"] = version
        with _os_errors(url):
            for _ in range(2):  # boto3 retries a request, but not the reading of its answer.
                with suppress(*_BROKEN_STREAM):
                    return self._download(request)
            return self._download(request)

    def _download(self, request: dict[str, str]) -> bytes:
        try:
            return bytes(self._client.get_object(**request)["Body"].read())
        except exceptions.ClientError as error:
            if _status(error) == 416:  # The range starts past the end.
                return b""
            raise

    def put(self, url: str, content: IO[bytes], size: int) -> None:
        with _os_errors(url):
            self._client.upload_fileobj(content, **_address(url))

    def copy(self, source: str, target: str) -> None:
        with _os_errors(source):
            self._client.copy(_address(source), **_address(target))

    def delete(self, url: str) -> None:
        with _os_errors(url):
            self._client.delete_object(**_address(url))


def _address(url: str) -> dict[str, str]:
    bucket, key = split(url)
    return {"Bucket": bucket, "Key": key}


def _status(error: Any) -> int | None:
    status: int | None = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status


@contextmanager
def _os_errors(url: str) -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        raise failure(url, _status(error), error.response["Error"].get("Message")) from error
    except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError) as error:
        raise failure(url, 401, error) from error
    except (exceptions.BotoCoreError, Boto3Error, ValueError) as error:
        raise failure(url, None, error) from error

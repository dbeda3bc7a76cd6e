"""Amazon S3 and the stores that speak its protocol, through s3fs."""

import os
from collections.abc import Mapping
from typing import Any

from botocore import exceptions
from fsspec.asyn import sync
from fsspec.config import apply_config
from s3fs import S3FileSystem

from arrayfeed.storage.base import FileInfo
from arrayfeed.storage.drivers.base import (
    ANONYMOUS,
    REQUESTER_PAYS,
    UNCACHED,
    Address,
    BucketDriver,
    Page,
)
from arrayfeed.storage.parallel import REQUESTS

_OPTIONS = {
    "s3_access_key_id": "key",
    "s3_secret_access_key": "secret",
    "s3_session_token": "token",
    "s3_endpoint_url": "endpoint_url",
}
_CLIENT_OPTIONS = ("region_name", "api_version", "verify")
_MOST_PARTS = 10_000
"""Of one upload, as S3 allows."""
_CHECKSUMS = ("request_checksum_calculation", "response_checksum_validation")


class S3Driver(BucketDriver):
    def _upload_options(self, size: int) -> dict[str, int]:
        return {"chunksize": max(8 * 2**20, -(-size // _MOST_PARTS)), "max_concurrency": 4}

    def _connect(self, mode: str, project: str, flags: Mapping[str, Any]) -> Any:
        options = apply_config(S3FileSystem, {})
        options |= {name: flags[flag] for flag, name in _OPTIONS.items() if flag in flags}
        client = {name: flags[f"s3_{name}"] for name in _CLIENT_OPTIONS if f"s3_{name}" in flags}
        options["client_kwargs"] = options.get("client_kwargs", {}) | client
        if "s3_endpoint_url" in flags:
            options["client_kwargs"].pop("endpoint_url", None)
        if flags.get("s3_disable_ssl"):
            options["use_ssl"] = False
        if mode:
            options[{ANONYMOUS: "anon", REQUESTER_PAYS: "requester_pays"}[mode]] = True
        # In this mode, all threads slow down together when the service asks one of them to.
        retries = {"mode": os.environ.get("AWS_RETRY_MODE", "adaptive")}
        config = {"retries": retries, "max_pool_connections": REQUESTS, "read_timeout": 60}
        files = _connected(options, config)
        if not files.s3.meta.endpoint_url.endswith((".amazonaws.com", ".amazonaws.com.cn")):
            # Ceph and older stores reject the checksums that botocore adds by default.
            checksums = {name: os.environ.get(f"AWS_{name.upper()}") for name in _CHECKSUMS}
            config |= {name: given or "when_required" for name, given in checksums.items()}
            files = _connected(options, config)
        return files

    def _status(self, error: Exception) -> int | None:
        match error.__cause__ if isinstance(error.__cause__, exceptions.ClientError) else error:
            case exceptions.ClientError() as answer if "BadDigest" in str(answer):
                return None
            case exceptions.ClientError() as answer:
                return int(answer.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 400))
            case FileNotFoundError():
                return 404
            case exceptions.ConnectionError() | exceptions.HTTPClientError():
                return None
            case exceptions.IncompleteReadError():
                return None
            case exceptions.NoCredentialsError() | exceptions.PartialCredentialsError():
                return 401
            case exceptions.BotoCoreError() | ValueError() | TypeError() | LookupError():
                return 400
        return None

    def _head(self, at: Address) -> FileInfo:
        found = self._files.call_s3("head_object", Bucket=at.bucket, Key=at.key)
        return FileInfo(at.url(at.key), found["ContentLength"], found["ETag"])

    def _page(self, at: Address, deep: bool, size: int, token: str | None) -> Page:
        query = _given(Delimiter=None if deep else "/", ContinuationToken=token, MaxKeys=size)
        found = self._files.call_s3("list_objects_v2", Bucket=at.bucket, Prefix=at.key, **query)
        items, folders = found.get("Contents", ()), found.get("CommonPrefixes", ())
        objects = [FileInfo(at.url(item["Key"]), item["Size"], item["ETag"]) for item in items]
        following = found.get("NextContinuationToken")
        return [*objects, *(at.url(item["Prefix"]) for item in folders)], following

    def _get(self, at: Address, byte_range: str | None, version: str | None) -> bytes:
        query = _given(Range=byte_range, IfMatch=version)
        body = self._files.call_s3("get_object", Bucket=at.bucket, Key=at.key, **query)["Body"]
        return bytes(sync(self._files.loop, _read_all, body))

    def _put(self, at: Address, content: bytes, version: str | None) -> None:
        condition = {"IfNoneMatch": "*"} if version == "" else _given(IfMatch=version)
        self._files.pipe_file(at.name, content, **condition)


def _connected(options: Mapping[str, Any], config: Mapping[str, Any]) -> Any:
    """Only a client can tell its endpoint, which a profile or a variable may have set."""
    options = {**options, "config_kwargs": {**config, **options.get("config_kwargs", {})}}
    files = S3FileSystem(**options | UNCACHED)
    files.connect()
    return files


def _given(**query: object) -> dict[str, object]:
    return {name: value for name, value in query.items() if value is not None}


async def _read_all(body: Any) -> Any:
    try:
        return await body.read()
    finally:
        body.close()

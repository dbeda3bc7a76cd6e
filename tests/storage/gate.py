"""`gate.py SCHEME HOST PORT UPSTREAM FOLDER`: the real services' rules, in front of an emulator.

The emulators differ from the services, mostly by being kinder. This always enforces:

- on GCS: one write a second to an object, `ifGenerationMatch`, pages, and ranges past the end;
- on GCS: an upload that has finished repeats its last answer, where the emulator forgets it;
- on both: the bucket `public` takes no writes, and the bucket `paid` only requests with a payer.

FOLDER/rules.json may add what `Gate.set` in servers.py lists. Each request adds a line to
FOLDER/requests.jsonl. Both are files, so that they reach across network namespaces.
"""

import asyncio
import json
import random
import re
import sys
import time
from pathlib import Path
from urllib.parse import unquote

import aiohttp
from aiohttp import web
from yarl import URL

TOKEN = "federated-token"
_OWN_HEADERS = ("connection", "content-length", "transfer-encoding", "expect", "date", "server")
_SIGNATURE = "AWS4-HMAC-SHA256 Credential=a/20260101/us-east-1/s3/aws4_request, Signature=0"
_FAULTS = ("429", "503", "request lost", "answer lost", "answer cut")


class Refused(Exception):
    """With a status, the service's code for it, and a message."""


class Gatekeeper:
    def __init__(self, scheme, upstream, folder):
        self.scheme, self.upstream, self.folder = scheme, upstream, Path(folder)
        self.log = (self.folder / "requests.jsonl").open("a", buffering=1)
        self.rules, self.dice, self.waiting, self.written = {}, random.Random(0), 0, {}
        self.finished_uploads = {}
        self.one_at_a_time = asyncio.Lock()  # Neither emulator is sound under many at once.

    async def handle(self, request):
        self.rules = json.loads((self.folder / "rules.json").read_text())
        body = await request.read()
        if request.path == "/token":
            return web.json_response({"access_token": TOKEN, "expires_in": 3600})
        self.waiting += 1
        line = {"method": request.method, "path": unquote(request.raw_path), "with": self.waiting}
        line |= {"from": request.remote, "agent": request.headers.get("User-Agent", "")}
        is_hit = self.dice.random() < self.rules.get("faults", 0)
        line["fault"] = fault = self.dice.choice(_FAULTS) if is_hit else None
        await asyncio.sleep(self.rules.get("delay", 0))
        try:
            status, headers, content = await self.answer(request, body, fault)
        except Refused as refusal:
            status, headers, content = self.describe(*refusal.args)
        finally:
            self.waiting -= 1
        print(json.dumps(line | {"status": status, "bytes": len(content)}), file=self.log)
        if fault not in ("request lost", "answer lost", "answer cut"):
            return web.Response(status=status, headers=headers, body=content)
        if fault == "answer cut" and content:
            head = f"HTTP/1.1 {status} Cut\r\nContent-Length: {len(content)}\r\n\r\n"
            request.transport.write(head.encode() + content[: len(content) // 2])
        request.transport.close()
        return web.Response()

    def describe(self, status, code, message):
        if self.scheme == "gs":
            return status, {}, json.dumps({"error": {"code": status, "message": message}}).encode()
        xml = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
        return status, {}, xml.encode()

    async def answer(self, request, body, fault):
        if fault == "429":
            raise Refused(429, "TooManyRequests", "The rate is too high.")
        if fault in ("503", "request lost") or time.time() < self.rules.get("busy_until", 0):
            raise Refused(503, "SlowDown", "Please reduce your request rate.")
        name, status = self.rules.get("refuse") or ("", 0)
        if status and name in request.raw_path and "Range" in request.headers:
            raise Refused(status, "AccessDenied", "No longer allowed.")
        async with self.one_at_a_time:
            return await (self.as_gcs if self.scheme == "gs" else self.as_s3)(request, body)

    def check_access(self, request, bucket, has_payer):
        if self.rules.get("preparing"):
            return
        if bucket == "public" and request.method not in ("GET", "HEAD"):
            raise Refused(403, "AccessDenied", "This bucket is only for reading.")
        if bucket == "paid" and not has_payer:
            if self.scheme == "gs":
                message = "Bucket is a requester pays bucket but no user project provided."
                raise Refused(400, "", message)
            raise Refused(403, "AccessDenied", "Access Denied")

    async def as_s3(self, request, body):
        headers, bucket = request.headers.copy(), request.path.split("/")[1]
        self.check_access(request, bucket, "x-amz-request-payer" in headers)
        if bucket == "public":  # The emulator keeps out whoever does not sign.
            headers.setdefault("Authorization", _SIGNATURE)
        if self.rules.get("old"):
            if any(re.match("x-amz-(sdk-checksum|checksum|trailer)", n.lower()) for n in headers):
                raise Refused(400, "InvalidArgument", "Unsupported checksum header.")
            if request.method == "PUT" and '"' in headers.get("If-Match", ""):
                raise Refused(412, "PreconditionFailed", "Ceph compares an ETag with its quotes.")
            if request.method == "PUT" and "If-None-Match" in headers:
                raise Refused(501, "NotImplemented", "A header implies what is not implemented.")
        return await self.forward(request.method, request.raw_path, headers, body)

    async def as_gcs(self, request, body):
        query, raw = request.query, request.raw_path.partition("?")[0]
        bucket, key = (
            re.findall(r"/b/([^/]+)(?:/o/([^/]+))?", raw)[-1] if "/b/" in raw else ("", "")
        )
        self.check_access(request, bucket, "userProject" in query or "upload_id" in query)
        if self.rules.get("token") and request.headers.get("Authorization") != f"Bearer {TOKEN}":
            raise Refused(401, "", "Anonymous caller does not have access.")
        if (upload := query.get("upload_id")) in self.finished_uploads:
            return self.finished_uploads[upload]
        if query.get("uploadType") == "multipart":
            key = json.loads(re.search(rb"\{.*\}", body)[0])["name"]
        else:
            key = query.get("name") or unquote(key)
        if wanted := query.get("ifGenerationMatch"):
            path = f"/storage/v1/b/{bucket}/o/{key.replace('%', '%25')}"
            found, _, about = await self.forward("GET", URL.build(path=path).raw_path, {}, b"")
            if wanted != (json.loads(about)["generation"] if found == 200 else "0"):
                raise Refused(412, "", "At least one of the pre-conditions did not hold.")
        changes = key and request.method != "GET" and query.get("uploadType") != "resumable"
        if changes and time.time() - self.written.get((bucket, key), 0) < 1:
            raise Refused(429, "", "The object exceeded the rate limit for mutation operations.")
        answer = await self.forward(request.method, request.raw_path, request.headers, body)
        status, headers, content = answer
        if changes and status < 300:
            self.written[bucket, key] = time.time()
        if upload and status == 200:
            self.finished_uploads[upload] = answer
        if status == 206 and not content:
            raise Refused(416, "", "The requested range cannot be satisfied.")
        if "Location" in headers:
            headers["Location"] = f"http://{request.host}{URL(headers['Location']).raw_path_qs}"
        if status == 200 and request.method == "GET" and raw.endswith("/o"):
            content = json.dumps(_page(json.loads(content), query)).encode()
        return status, headers, content

    async def forward(self, method, path, headers, body):
        url = URL(f"http://127.0.0.1:{self.upstream}{path}", encoded=True)
        sent = {name: text for name, text in headers.items() if name.lower() not in _OWN_HEADERS}
        options = {"headers": sent, "data": body, "allow_redirects": False}
        async with (
            aiohttp.ClientSession(auto_decompress=False) as session,
            session.request(method, url, **options) as answer,
        ):
            own = [n for n in _OWN_HEADERS if (n, method) != ("content-length", "HEAD")]
            kept = {name: text for name, text in answer.headers.items() if name.lower() not in own}
            return answer.status, kept, await answer.read()


def _page(listing, query):
    named = {item["name"]: item for item in listing["items"]} | dict.fromkeys(listing["prefixes"])
    left = sorted(name for name in named if name > query.get("pageToken", ""))
    names = left[: min(1000, int(query.get("maxResults", 1000)))]
    page = {"items": [named[n] for n in names if named[n]]}
    page["prefixes"] = [n for n in names if not named[n]]
    return page | ({"nextPageToken": names[-1]} if len(left) > len(names) else {})


if __name__ == "__main__":
    scheme, host, port, upstream, folder = sys.argv[1:]
    application = web.Application(client_max_size=2**30)
    application.router.add_route("*", "/{path:.*}", Gatekeeper(scheme, upstream, folder).handle)
    web.run_app(application, host=host, port=int(port), access_log=None, backlog=512)

"""Tables on object stores, used through the command."""

import json
import os
import subprocess
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from harness.binary import hoodoo_binary, option_flags
from harness.proxy import Forward, Intercept, Request, Response, proxy
from harness.servers import AZURE_KEY, BUCKET, S3, SECRET_KEY
from interop.hoodoo import TIMEOUT_SECONDS

BUSY = 3


def unique_name() -> str:
    return f"t{uuid.uuid4().hex}"


@dataclass(frozen=True)
class RemoteTable:
    """A table of `id`, `ts`, `part` and `text`, with the rows that it should hold."""

    url: str
    options: dict[str, str]
    scratch: Path
    environment: dict[str, str] = field(default_factory=dict)
    expected: dict[int, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def using(self, options: dict[str, str]) -> "RemoteTable":
        return replace(self, options=self.options | options)

    @contextmanager
    def through(self, intercept: Intercept) -> Iterator["RemoteTable"]:
        with proxy(self.options["aws_endpoint_url"], intercept) as endpoint:
            yield self.using({"aws_endpoint_url": endpoint})

    def start(self, verb: str, *arguments: str | Path) -> subprocess.Popen[bytes]:
        """The command sees none of this machine's credentials, and may not look for any."""
        home = {"PATH": os.environ["PATH"], "HOME": str(self.scratch)}
        environment = home | {"AWS_EC2_METADATA_DISABLED": "true"} | self.environment
        command = [hoodoo_binary(), verb, self.url, *arguments, *option_flags(self.options)]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, env=environment, stdout=pipe, stderr=pipe)

    def run(self, verb: str, *arguments: str | Path, exit_code: int = 0) -> bytes:
        return finish(self.start(verb, *arguments), exit_code)

    def rows_file(self, ids: Iterable[int], text: str) -> Path:
        file = self.scratch / f"{unique_name()}.jsonl"
        rows = ({"id": key, "ts": 1, "part": f"p {key % 3}%é", "text": text} for key in ids)
        file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return file

    def write(self, ids: range, text: str, *flags: str) -> None:
        definition = ["--key", "id", "--ordering-field", "ts", "--partition-by", "part"]
        self.run("write", self.rows_file(ids, text), *definition, *flags)
        self.expected.update(dict.fromkeys(ids, text))

    def fill(self, commits: int = 2, *flags: str) -> "RemoteTable":
        """Leaves small files to cluster."""
        for commit in range(commits):
            ids = range(commit * 30, commit * 30 + 30)
            self.write(ids, "first", "--operation", "bulk_insert", *flags)
        return self

    def check(self) -> None:
        self.assert_holds(pa.ipc.open_stream(self.run("read", "--format", "arrow")).read_all())

    def assert_holds(self, rows: pa.Table) -> None:
        found = zip(rows["id"].to_pylist(), rows["text"].to_pylist(), strict=True)
        assert sorted(found) == sorted(self.expected.items())


def finish(process: subprocess.Popen[bytes], exit_code: int = 0) -> bytes:
    """Gives the output of a command that succeeds, and the complaint of one that fails."""
    try:
        output, complaint = process.communicate(timeout=TIMEOUT_SECONDS)
    finally:
        process.kill()
    assert process.returncode == exit_code, complaint.decode()
    assert not any(secret.encode() in output + complaint for secret in (SECRET_KEY, AZURE_KEY))
    return complaint if exit_code else output


@contextmanager
def as_gcs(s3: S3) -> Iterator[dict[str, str]]:
    """Gives the options for a stand-in for GCS's XML API, which is S3's with other headers."""
    everyone = {"Effect": "Allow", "Principal": "*", "Action": "s3:*"}
    bucket = [f"arn:aws:s3:::{BUCKET}", f"arn:aws:s3:::{BUCKET}/*"]
    policy = {"Version": "2012-10-17", "Statement": [everyone | {"Resource": bucket}]}

    def translate(request: Request, forward: Forward) -> Response:
        if request.headers.pop("authorization", None) != f"Bearer {SECRET_KEY}":
            return Response(401)
        # GCS's puts are conditional on a generation, never on an entity tag.
        generation = request.headers.pop("x-goog-if-generation-match", None)
        request.headers = {
            name.replace("x-goog-meta-", "x-amz-meta-"): value
            for name, value in request.headers.items()
            if name not in ("if-match", "if-none-match")
        }
        if generation == "0":
            request.headers["if-none-match"] = "*"
        elif generation:
            request.headers["if-match"] = f'"{int(generation):032x}"'
        response = forward(request)
        response.headers = {
            name.replace("x-amz-meta-", "x-goog-meta-"): value
            for name, value in response.headers.items()
        }
        if tag := response.headers.get("etag"):
            response.headers["x-goog-generation"] = str(int(tag.strip('"')[:32], 16))
        return response

    s3.client.put_bucket_policy(Bucket=BUCKET, Policy=json.dumps(policy))
    try:
        with proxy(s3.endpoint, translate) as endpoint:
            yield {"google_base_url": endpoint, "google_bearer_token": SECRET_KEY}
    finally:
        s3.client.delete_bucket_policy(Bucket=BUCKET)

"""Every command on MinIO, on Azurite and on a stand-in for GCS, also when requests fail."""

import json
import random
from collections import Counter
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import servers
from harness.proxy import Response, proxy
from harness.servers import ACCESS_KEY, BUCKET, SECRET_KEY
from interop.hoodoo import UNSUPPORTED
from interop.java import EAGER_SERVICES, METADATA_OFF, METADATA_ON
from interop.remote import RemoteTable, as_gcs, unique_name


@pytest.fixture(scope="module")
def azure():
    with servers.azurite() as server:
        yield server


@pytest.fixture
def table(s3, tmp_path):
    return RemoteTable(s3.url(unique_name()), s3.options, tmp_path)


@pytest.fixture(params=["s3", "gcs", "azure"])
def anywhere(request, s3, table, tmp_path):
    if request.param == "s3":
        yield table
    elif request.param == "gcs":
        with as_gcs(s3) as options:
            yield RemoteTable(f"gs://{BUCKET}/{table.name}", options, tmp_path)
    else:
        azure = request.getfixturevalue("azure")
        yield RemoteTable(azure.url(table.name), azure.options, tmp_path)


@pytest.fixture
def large_rows(tmp_path):
    """Rows that do not compress, and make a file of three parts."""
    chance = random.Random(1)
    rows = pa.table({"id": range(2000), "blob": [chance.randbytes(9000) for _ in range(2000)]})
    pq.write_table(rows, tmp_path / "large.parquet")
    return rows, (tmp_path / "large.parquet", "-o", "hoodie.parquet.compression.codec=snappy")


def recorder(seen):
    def record(request, forward):
        seen.append(request)
        return forward(request)

    return record


def test_every_command(anywhere):
    table = anywhere.fill(2, "--table-type", "mor")
    table.write(range(20, 40), "second")
    table.check()
    table.run("compact", "-o", "hoodie.compact.inline.max.delta.commits=1")
    clustered = json.loads(table.run("cluster", "--sort-by", "id", "--verify", "--json"))
    assert (clustered["before"]["files"], clustered["after"]["files"]) == (6, 3)
    table.write(range(50, 70), "third")
    follow = ["--consumer", "reader", "--until-idle", "--format", "arrow"]
    changes = pa.ipc.open_stream(table.run("stream", "--from", "earliest", *follow)).read_all()
    assert {row["id"]: row["text"] for row in changes.to_pylist()} == table.expected

    saved = dict(table.expected)
    table.run("savepoint")
    table.write(range(10), "undone by the restore")
    table.write(range(10), "undone by the rollback")
    table.run("rollback", "--latest")
    table.run("restore")
    table.expected.update(saved)

    eager = table.using(EAGER_SERVICES)
    assert json.loads(eager.run("clean", "--json"))["deleted"]
    eager.run("archive")
    assert b"replacecommit" in table.run("timeline")
    table.run("verify")
    table.check()


def test_ingest_maintain_and_inspect(table, tmp_path):
    incoming = tmp_path / "incoming"
    incoming.mkdir()
    table.fill().rows_file(range(55, 65), "ingested").rename(incoming / "rows.jsonl")
    table.run("ingest", incoming, "--until-idle")
    table.expected.update(dict.fromkeys(range(55, 65), "ingested"))
    table.run("maintain", "--once", "--sort-by", "id")
    assert b"replacecommit" in table.run("timeline")
    assert json.loads(table.run("inspect", "--json"))
    table.check()


def test_a_large_file_goes_in_parts(anywhere, large_rows):
    rows, arguments = large_rows
    anywhere.run("write", *arguments, "--key", "id")
    found = pa.ipc.open_stream(anywhere.run("read", "--format", "arrow")).read_all()
    assert found.sort_by("id").to_pydict() == rows.to_pydict()


def test_an_upload_that_fails_leaves_no_parts(s3, table, large_rows):
    def refuse_second_part(request, forward):
        return Response(403) if "partNumber=2" in request.target else forward(request)

    seen = []
    with table.through(refuse_second_part) as failing, failing.through(recorder(seen)) as watched:
        assert b"403" in watched.run("write", *large_rows[1], "--key", "id", exit_code=1)
    [started] = [request for request in seen if "?uploads" in request.target]
    key = urlsplit(started.target).path.removeprefix(f"/{BUCKET}/")
    assert "Uploads" not in s3.client.list_multipart_uploads(Bucket=BUCKET, Prefix=key)
    assert not [path for path in s3.files(table.name) if path.endswith(".parquet")]


@pytest.mark.parametrize("answer", [None, Response(500)], ids=["reset", "server-error"])
def test_conditional_puts_whose_answer_is_lost(table, answer):
    lost = set()

    def lose_first_answer(request, forward):
        response = forward(request)
        is_conditional = {"if-match", "if-none-match"} & set(request.headers)
        if is_conditional and response.status == 200:
            lost.add(request.target)
            return answer
        return response

    with table.fill(1).through(lose_first_answer) as failing:
        failing.write(range(30, 60), "second", "--operation", "bulk_insert")
    assert any(target.endswith(".commit") for target in lost)
    assert any(target.endswith("table_lock.json") for target in lost)
    assert b"rollback" not in table.run("timeline")
    table.run("verify")
    table.check()


def test_any_request_survives_a_reset(table):
    tries = Counter()

    def reset_every_other_try(request, forward):
        condition = request.headers.get("if-match")
        tries[request.method, request.target, condition] += 1
        return None if tries[request.method, request.target, condition] % 2 else forward(request)

    with table.through(reset_every_other_try) as failing:
        failing.fill(1)
    assert {method for method, _, _ in tries} == {"GET", "HEAD", "PUT", "DELETE"}
    table.check()


def test_retries_are_bounded(table):
    tries = Counter()

    def slow_down(times):
        def intercept(request, forward):
            tries[request.method, request.target] += 1
            is_early = tries[request.method, request.target] <= times
            return Response(503) if is_early else forward(request)

        return intercept

    with table.fill(1).using({"hoodoo.storage.retries": "2"}).through(slow_down(1)) as throttled:
        throttled.check()
    tries.clear()
    with table.using({"hoodoo.storage.retries": "2"}).through(slow_down(99)) as down:
        assert b"503" in down.run("read", exit_code=1)
    assert list(tries.values()) == [3]


def test_a_server_that_ignores_conditions_holds_no_lock(s3, table):
    def ignore_conditions(request, forward):
        request.headers.pop("x-goog-if-generation-match", None)
        return forward(request)

    before = s3.files(table.fill().name)
    with as_gcs(s3) as options, proxy(options["google_base_url"], ignore_conditions) as endpoint:
        options = options | {"google_base_url": endpoint}
        careless = replace(table, url=f"gs://{BUCKET}/{table.name}", options=options)
        assert b"ignores conditional puts" in careless.run("cluster", exit_code=UNSUPPORTED)
    assert s3.files(table.name) == before
    table.run("cluster")


def test_the_file_lock_is_refused_on_s3(table):
    locked = table.fill(1).using({"hoodie.write.lock.provider": "FileSystemBasedLockProvider"})
    assert b"StorageBasedLockProvider" in locked.run("cluster", exit_code=UNSUPPORTED)


@pytest.mark.parametrize("command", [["read"], ["cluster", "--dry-run"]], ids=" ".join)
def test_planning_lists_no_partition_and_fetches_no_file_twice(table, command):
    seen = []
    with table.fill().through(recorder(seen)) as watched:
        watched.run(*command)
    queries = (parse_qs(urlsplit(request.target).query) for request in seen)
    listed = [query["prefix"][0] for query in queries if "prefix" in query]
    assert listed
    assert all(prefix.startswith(f"{table.name}/.hoodie/") for prefix in listed), listed
    fetched = (request.target for request in seen if request.method == "GET")
    assert set(Counter(path for path in fetched if path.endswith(".parquet")).values()) == {1}


def test_sources_of_credentials(s3, table, tmp_path):
    table.fill(1)
    issued = {"AccessKeyId": ACCESS_KEY, "SecretAccessKey": SECRET_KEY}
    (tmp_path / "issued.json").write_text(json.dumps(issued | {"Version": 1}))
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(
        f"[keys]\naws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}\n"
    )
    (tmp_path / ".aws/config").write_text(
        f"[profile keys]\nendpoint_url = {s3.endpoint}\n"
        f"[profile program]\nendpoint_url = {s3.endpoint}\n"
        f'credential_process = cat "{tmp_path}/issued.json"\n'
    )
    for environment in (s3.environment, {"AWS_PROFILE": "keys"}, {"AWS_PROFILE": "program"}):
        replace(table, options={}, environment=environment).check()
    replace(table, options=s3.spark_settings()).check()

    def instance_metadata(request, _):
        role = issued | {"Token": "", "Expiration": "2100-01-01T00:00:00Z"}
        return Response(
            200, body=json.dumps(role).encode() if "role" in request.target else b"role"
        )

    keyless = replace(table, options={"aws_endpoint_url": s3.endpoint})
    assert b"no AWS credentials" in keyless.run("read", exit_code=2)
    with proxy(s3.endpoint, instance_metadata) as mock:
        on_ec2 = {"AWS_EC2_METADATA_DISABLED": "false", "AWS_EC2_METADATA_SERVICE_ENDPOINT": mock}
        replace(keyless, environment=on_ec2).check()


def test_no_secret_is_stored_or_shown(s3, table):
    table.fill().run("cluster")
    for path in s3.files(table.name):
        content = s3.get(f"{table.name}/{path}")
        assert SECRET_KEY.encode() not in content, path
        assert ACCESS_KEY.encode() not in content, path

    def echo(request, _):
        body = f"<Error><Code>ExpiredToken</Code><Request>{request.headers}</Request></Error>"
        return Response(400, body=body.encode())

    with table.using({"aws_session_token": "dummy-session"}).through(echo) as refused:
        said = refused.run("read", exit_code=1)
    assert b"ExpiredToken" in said
    assert b"dummy-" not in said


@pytest.mark.parametrize("version", [*(pytest.param(v, marks=pytest.mark.long) for v in (6, 8)), 9])
def test_spark_and_hoodoo_take_turns_on_s3(java, table, version):
    table.fill(2, "--table-version", str(version))
    rows = pa.table({"id": [1, 100], "ts": [1, 1], "part": ["p 1%é"] * 2, "text": ["java"] * 2})
    options = {"hoodie.table.name": table.name, "hoodie.datasource.write.precombine.field": "ts"}
    java.frame(rows).write.format("hudi").options(**options).mode("append").save(table.url)
    table.expected.update({1: "java", 100: "java"})
    table.run("cluster")
    table.using(EAGER_SERVICES).write(range(5, 10), "last")
    table.run("verify")
    table.check()
    for listing in (METADATA_ON, METADATA_OFF):
        table.assert_holds(java.collect(java.load(table.url, listing)))

"""The verbs that run until they are stopped."""

import threading
from concurrent.futures import ThreadPoolExecutor

from tables import TIMEOUT_SECONDS, assert_holds, small_files, trips

import hoodoo


def test_ingest_goes_on_where_it_stopped(uri, tmp_path):
    source = small_files(tmp_path / "source")
    report = hoodoo.ingest(uri, source.uri, key="id", until_idle=True)
    assert (report.created, report.inserted) == (True, 90)
    source.write(trips([90]))

    table, stop = hoodoo.Table(uri), threading.Event()
    with table.stream(from_="latest") as stream, ThreadPoolExecutor() as pool:
        running = pool.submit(table.ingest, source.uri, interval="10ms", stop=stop)
        arrived = stream.poll(TIMEOUT_SECONDS)
        stop.set()
        assert (len(arrived), running.result().rows) == (1, 1)
    assert_holds(table, trips(range(91)))


def test_maintain_reports_each_table(uri, tmp_path):
    table = small_files(uri)
    report = hoodoo.maintain([uri, tmp_path], once=True, services=["cluster", "clean"])
    kept, missing = report.tables
    assert (report.ok, kept.services["cluster"].runs, kept.troubles) == (False, 1, [])
    assert "not a Hudi table" in missing.troubles[0].error.message
    assert table.maintain(once=True).ok

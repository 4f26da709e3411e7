"""Threads, signals and forks."""

import _thread
import multiprocessing
import operator
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pyarrow as pa
import pytest
from tables import TIMEOUT_SECONDS, assert_holds, files_of, small_files, trips

import hoodoo


def reader_of(batches):
    return pa.RecordBatchReader.from_batches(trips([]).schema, batches)


def test_other_threads_run_during_a_call(uri):
    table, under_way, has_read = small_files(uri), threading.Event(), threading.Event()

    def batches():
        yield from trips(range(90, 100)).to_batches()
        under_way.set()
        assert has_read.wait(TIMEOUT_SECONDS)

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(table.write, reader_of(batches()))
        assert under_way.wait(TIMEOUT_SECONDS)
        rows_meanwhile = table.read().to_pyarrow().num_rows
        has_read.set()
        assert (rows_meanwhile, writing.result().inserted) == (90, 10)


def test_ctrl_c_rolls_a_write_back(uri, ctrl_c):
    table = small_files(uri)
    before, pause = files_of(table), threading.Event()

    def batches():
        (batch,), is_sent = trips(range(1000, 11_000)).to_batches(), False
        for _ in range(TIMEOUT_SECONDS * 50):
            yield batch
            if not is_sent and table.timeline()[-1].state == "inflight":
                is_sent = True
                ctrl_c()
            pause.wait(0.02)

    with pytest.raises(KeyboardInterrupt):
        table.write(reader_of(batches()), operation="insert")
    assert table.timeline()[-1].action == "rollback"
    assert files_of(table) == before
    assert_holds(table, trips(range(90)))


def test_ctrl_c_stops_a_read_inside_another_library(uri, ctrl_c):
    reader, outcome = pa.RecordBatchReader.from_stream(small_files(uri).read()), []

    def read():
        with suppress(pa.ArrowException):
            # No Python runs between these two, so the signal is first seen inside the read.
            outcome.extend(map(operator.call, [_thread.interrupt_main, reader.read_all]))
        time.sleep(1)

    with pytest.raises(KeyboardInterrupt):
        read()
    assert outcome == [None]


def use_every_verb(uri):
    table = small_files(
        uri, table_type="mor", options={"hoodie.metadata.record.index.enable": True}
    )
    table.savepoint()
    table.write(trips(range(90), version=1))
    table.restore()
    table.write(trips(range(90), version=2), options={"compaction.delta_commits": 1})
    table.write(trips(range(90), version=3))
    table.read(where="fare > 100").to_pyarrow()
    table.compact()
    table.cluster(sort_by="fare")
    table.clean(retain_versions=1)
    table.archive(min_commits=2, max_commits=3, options={"clean.retain_commits": 1})
    table.write(trips([0]), operation="delete")
    table.rollback(latest=True)
    assert_holds(table, trips(range(90), version=3))


def test_a_forked_worker_can_do_all_that_its_parent_has_done(tmp_path):
    use_every_verb(tmp_path / "parent")
    begun = hoodoo.Table(tmp_path / "parent").read()

    def work():
        assert begun.to_pyarrow().num_rows == 90
        use_every_verb(tmp_path / "child")

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(TIMEOUT_SECONDS)
    child.kill()
    assert child.exitcode == 0

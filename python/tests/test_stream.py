"""Following a table."""

import threading

import pytest
from tables import small_files, trips

import hoodoo


def ids(batches):
    return sorted(id for batch in batches for id in batch.to_pyarrow()["id"].to_pylist())


@pytest.fixture(params=["checkpoint", "consumer"])
def follow(request, uri, tmp_path):
    """Starts a stream of three commits, each of one batch, from its saved position."""
    table = small_files(uri, rows=2, partition_by=None)
    keeper = {"checkpoint": tmp_path / "position", "consumer": "reader"}[request.param]
    return lambda: table.stream(from_="earliest", until_idle=True, **{request.param: keeper})


def test_the_position_advances_only_over_acknowledged_batches(follow):
    with follow() as stream:
        assert ids(stream) == [0, 1, 2, 3, 4, 5]
    with follow() as stream:
        first, _, third = stream
        third.ack()
        first.ack()
    with follow() as stream:
        second, third = stream
        assert ids([second, third]) == [2, 3, 4, 5]
        third.ack()
        second.ack()
    with follow() as stream:
        assert ids(stream) == []


def test_a_closed_stream_takes_no_acknowledgement(follow):
    with follow() as stream:
        batch = next(stream)
    with pytest.raises(hoodoo.UsageError, match="closed"):
        batch.ack()


def test_it_waits_for_commits_and_its_position_can_be_kept_anywhere(uri):
    table = small_files(uri, partition_by=None)
    with table.stream("id", "id <> 101", from_="latest") as stream:
        assert stream.poll(0.01) is None
        table.write(trips([100, 101]))
        batch = next(stream)
        assert (batch.columns, ids([batch])) == (["id"], [100])
        batch.ack()
        position = stream.position
    table.write(trips([102]))
    assert ids(table.stream(position=position, until_idle=True)) == [102]


def test_a_consumer_that_has_seen_nothing_misses_nothing(uri):
    table = small_files(uri)
    table.stream(consumer="reader", from_="latest").close()
    table.write(trips([100]))
    assert [(each.name, each.commits_behind) for each in table.consumers()] == [("reader", 1)]
    with table.stream(consumer="reader", from_="latest", until_idle=True) as stream:
        assert ids(stream) == [100]
    table.remove_consumer("reader")
    assert table.consumers() == []


def test_ctrl_c_ends_the_wait(uri, ctrl_c):
    with small_files(uri).stream(from_="latest") as stream, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        threading.Timer(0.05, ctrl_c).start()
        next(stream)

"""Prints what has changed in a table since the last run: `python examples/consumer.py TABLE`."""

import sys

import hoodoo

table = hoodoo.Table(sys.argv[1])

# Without until_idle, the loop would go on waiting for commits.
with table.stream(consumer="printer", from_="earliest", changes=True, until_idle=True) as stream:
    for batch in stream:
        for row in batch.to_pyarrow().to_pylist():
            print(row["_change"], row["id"], row["fare"])
        # A batch that is not acknowledged comes again after a restart.
        batch.ack()

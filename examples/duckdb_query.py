"""Queries the table of upsert.py with DuckDB: `python examples/duckdb_query.py TABLE`."""

import sys

import duckdb

import hoodoo

# Hoodoo reads only these columns, from the files that can match. DuckDB takes the batches as is.
trips = hoodoo.Table(sys.argv[1]).read(columns=["city", "fare"], where="fare > 5")

totals = duckdb.execute("select city, sum(fare) from trips group by city order by city")
for city, fares in totals.fetchall():
    print(f"{city}: {fares}")

"""Upserts pandas frames into a table: `python examples/upsert.py TABLE`."""

import sys

import pandas as pd

import hoodoo

uri = sys.argv[1]

trips = pd.DataFrame(
    {"id": [1, 2, 3], "city": ["Lima", "Oslo", "Lima"], "fare": [7.5, 31.0, 12.0], "version": 1}
)
hoodoo.write(uri, trips, key="id", ordering_field="version", partition_by="city")

# The table knows its key now. Trip 2 is corrected, and trip 4 is new.
later = pd.DataFrame({"id": [2, 4], "city": ["Oslo", "Pune"], "fare": [29.0, 3.5], "version": 2})
report = hoodoo.write(uri, later)
print(f"{report.inserted} inserted, {report.updated} updated")

print(hoodoo.Table(uri).read().to_pandas().sort_values("id").to_string(index=False))

"""hoodoo and Spark take turns on one table, and both agree with a model after every step."""

import itertools
import os
import random

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from harness.spark import RELEASE_OF_TABLE_VERSION
from interop import hoodoo, recipes, sample
from interop.java import CLUSTER_NOW, COMPACT_NOW, EAGER_SERVICES

SEED = os.environ.get("HOODOO_SEED", "1")
# Spark's steps are the slow ones. In a round it takes one, and hoodoo three.
ROUNDS = int(os.environ.get("HOODOO_ROUNDS", "3"))
HOODOO_STEPS_PER_ROUND = 3

INDEXES = {
    "simple": {},
    "bucket": recipes.BUCKET_INDEX,
    "consistent": recipes.CONSISTENT_HASHING,
    "record": recipes.RECORD_INDEX | {"hoodie.record.index.update.partition.path": "true"},
}
TABLE_TYPES = {"cow": {}, "mor": recipes.MERGE_ON_READ}
DEFAULT_GAMES = {(9, "mor", "simple"), (9, "mor", "bucket")}
GAMES = [
    pytest.param(*game, marks=() if game in DEFAULT_GAMES else pytest.mark.long)
    for game in itertools.product(RELEASE_OF_TABLE_VERSION, TABLE_TYPES, INDEXES)
    if game[1:] != ("cow", "consistent")
]
HOODOO_SERVICES = {
    "compact": ["compact"],
    "cluster": ["cluster"],
    "sort": ["cluster", "--sort-by", "c_long"],
    "clean": ["clean", "--retain-commits", "1"],
    "archive": ["archive", "--min-commits", "2", "--max-commits", "3"],
}
# Spark runs its services at the end of a write.
SPARK_SERVICES = {"compact": COMPACT_NOW, "cluster": CLUSTER_NOW, "archive": EAGER_SERVICES}


@pytest.mark.parametrize(("version", "kind", "index"), GAMES)
def test_both_engines_agree_with_the_model_after_every_step(unwritten, version, kind, index):
    table = unwritten(recipes.PARTITIONED | TABLE_TYPES[kind] | INDEXES[index])
    game = Game(table, kind, index, random.Random(f"{SEED} {version} {kind} {index}"))

    game.create()
    for _ in range(ROUNDS):
        for _ in range(HOODOO_STEPS_PER_ROUND):
            game.hoodoo_step()
        game.spark_step()

    # A key in a file group where the other engine does not look for it would double now.
    game.play("hoodoo upserts every key", table.upsert_by_hoodoo, 1, game.hoodoo_options)
    game.play("Spark upserts every key", table.upsert, 1)
    table.assert_everyone_reads()


class Game:
    def __init__(self, table, kind, index, chance):
        self.table, self.index, self.chance = table, index, chance
        self.next_id = 0
        # A bucket count is recorded nowhere.
        self.hoodoo_options = INDEXES[index] if index == "bucket" else {}
        in_buckets = index in ("bucket", "consistent")
        writes = ["upsert", "upsert", "delete"]
        writes += [] if in_buckets else ["insert", "bulk_insert", "insert_overwrite"]
        idle = {"compact"} if kind == "cow" else set()
        # Spark's ordinary clustering destroys buckets.
        harmful = {"cluster"} if in_buckets else set()
        self.hoodoo_moves = self.deck([*writes, *sorted(HOODOO_SERVICES.keys() - idle)])
        self.spark_writes = self.deck(writes)
        self.spark_services = self.deck([None, *sorted(SPARK_SERVICES.keys() - idle - harmful)])

    def deck(self, moves):
        """Deals every move once before any comes again, so that a short game covers most."""
        while True:
            yield from self.chance.sample(moves, len(moves))

    def play(self, description, step, *arguments):
        print(description)
        step(*arguments)
        self.table.assert_java_reads()
        self.table.assert_hoodoo_reads()

    def create(self):
        creator = self.chance.choice([self.table.write, self.table.write_by_hoodoo])
        self.play(f"{creator.__name__} creates", creator, "upsert", self.new_rows(300))

    def hoodoo_step(self):
        move = next(self.hoodoo_moves)
        if move in HOODOO_SERVICES:
            self.play(f"hoodoo: {move}", hoodoo.run, *HOODOO_SERVICES[move], self.table.path)
        else:
            write = self.table.write_by_hoodoo
            self.play(f"hoodoo: {move}", write, move, self.rows_for(move), self.hoodoo_options)

    def spark_step(self):
        move, service = next(self.spark_writes), next(self.spark_services)
        arguments = move, self.rows_for(move), SPARK_SERVICES.get(service)
        self.play(f"Spark: {move}, then {service}", self.table.write, *arguments)

    def new_rows(self, count):
        self.next_id += count
        return sample.updated(sample.rows(range(self.next_id - count, self.next_id)), later_by=100)

    def rows_for(self, operation):
        if operation in ("insert", "bulk_insert"):
            return self.new_rows(30)
        if operation == "insert_overwrite":
            return self.new_rows(150).filter(
                pc.field("part") == self.chance.choice(sample.PARTITIONS)
            )
        stored = self.table.expected.sort_by("id")
        chosen = stored.take(self.chance.sample(range(stored.num_rows), 40))
        if operation == "delete":
            return chosen[:15]
        changes = [sample.updated(chosen[:20]), self.new_rows(20)]
        # By default, version 6 lets the last write win whatever its ordering value.
        if self.table.java.version > 6:
            changes.append(sample.updated(chosen[20:30], later_by=-1))
        if self.index == "record":
            elsewhere = pa.array(self.chance.choices(sample.PARTITIONS, k=10))
            changes.append(sample.with_column(sample.updated(chosen[30:]), "part", elsewhere))
        return pa.concat_tables(changes)

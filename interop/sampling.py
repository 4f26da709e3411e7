"""Which cases of a test's matrix run by default. The others are marked `long`."""

import random
from collections import Counter, defaultdict

import pytest


def mark_unsampled_as_long(items: list[pytest.Function]) -> None:
    """`sampled(6, 9)` keeps just enough cases of those versions to use each parameter value."""
    matrices = defaultdict(list)
    for item in items:
        if item.get_closest_marker("sampled") and "java" in item.fixturenames:
            matrices[item.function].append(item)
    for cases in matrices.values():
        versions = next(cases[0].iter_markers("sampled")).args
        eligible = [case for case in cases if case.callspec.params["version"] in versions]
        # Seeded by its name, so that the tests do not all leave out the same combinations.
        random.Random(cases[0].originalname).shuffle(eligible)
        sample = _covering(eligible or cases)
        for case in cases:
            if case not in sample:
                case.add_marker("long")


def _covering(cases: list[pytest.Function]) -> list[pytest.Function]:
    values = {
        case: [(name, repr(value)) for name, value in case.callspec.params.items()]
        for case in cases
    }
    uses: Counter[tuple[str, str]] = Counter()
    sample = []
    while fresh := [case for case in cases if not all(uses[value] for value in values[case])]:
        sample.append(min(fresh, key=lambda case: sum(uses[value] for value in values[case])))
        uses.update(values[sample[-1]])
    return sample

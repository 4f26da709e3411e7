"""Which cases of a test's matrix run by default. The others are marked `long`."""

import random
from collections import defaultdict

import pytest


def mark_unsampled_as_long(items: list[pytest.Function]) -> None:
    """`sampled(6, 9)` keeps one case for each of those table versions."""
    matrices = defaultdict(list)
    for item in items:
        if item.get_closest_marker("sampled") and "java" in item.fixturenames:
            matrices[item.function, item.callspec.params["version"]].append(item)
    for (function, version), cases in matrices.items():
        # Seeded by name, so that the tests do not all leave out the same combinations.
        chosen = random.Random(f"{function.__name__} {version}").choice(cases)
        for case in cases:
            if case is not chosen or version not in next(case.iter_markers("sampled")).args:
                case.add_marker("long")

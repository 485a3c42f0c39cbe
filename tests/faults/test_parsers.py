"""The fuzzer's targets, seeded and short. `nox -s fuzz` runs them at length."""

import random

import pytest

from tests.faults.mutation import mutated
from tests.faults.targets import TARGETS

ROUNDS = 150


@pytest.mark.parametrize("name", TARGETS)
def test_a_changed_input_is_read_or_refused(name):
    chance, target = random.Random(name), TARGETS[name]
    seeds = target.seeds()
    for _ in range(ROUNDS):
        data = chance.choice(seeds)
        for _ in range(chance.choice([1, 1, 2, 4])):
            data = mutated(data, chance)
        target.run(data)

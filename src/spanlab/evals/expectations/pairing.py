"""Pairs wanted calls with actual ones. First come, first served would make the result depend on their order."""

from collections import deque
from collections.abc import Iterator, Sequence


def largest_pairing(options: Sequence[Sequence[int]]) -> dict[int, int]:
    """`options[w]` lists the calls that would satisfy wanted call `w`. Maps each paired call to its wanted one."""
    partner: dict[int, int] = {}
    taken: dict[int, int] = {}
    # Wanted calls that share a list share their place in it, so that many equal calls cost no more than one pass.
    untried: dict[int, Iterator[int]] = {}
    for wanted in sorted(range(len(options)), key=lambda index: len(options[index])):
        calls = untried.setdefault(id(options[wanted]), iter(options[wanted]))
        if (call := next((call for call in calls if call not in partner), None)) is not None:
            partner[call], taken[wanted] = wanted, call
    dead_ends: set[int] = set()
    for start in [wanted for wanted in range(len(options)) if wanted not in taken]:
        # Look for a chain of swaps that ends at a free call.
        reached_from: dict[int, int] = {}
        searched: set[int] = set()
        askers = deque([start])
        free: int | None = None
        while askers and free is None:
            asker = askers.popleft()
            if (shared := id(options[asker])) in searched or shared in dead_ends:
                continue
            searched.add(shared)
            for call in (call for call in options[asker] if call not in reached_from):
                reached_from[call] = asker
                if call not in partner:
                    free = call
                    break
                askers.append(partner[call])
        if free is None:
            dead_ends |= searched
        while free is not None:
            asker = partner[free] = reached_from[free]
            taken[asker], free = free, taken.get(asker)
    return partner

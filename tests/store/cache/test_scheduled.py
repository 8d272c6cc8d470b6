from functools import cache
from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from quietgnn.store.cache.belady import Belady, divide_budget
from quietgnn.store.cache.rapid import hot_set
from quietgnn.store.cache.window import NEVER, Window

TRACES = st.lists(st.frozensets(st.integers(0, 6), max_size=4), min_size=1, max_size=9)


def window_over(trace, length):
    return Window(({"t": np.array(list(step), int)} for step in trace), {"t": 7}, length)


@given(TRACES, st.integers(1, 4))
def test_lookahead_misses_exactly_as_often_as_the_brute_force_optimum(trace, capacity):
    @cache
    def fewest(step, held):
        if step == len(trace):
            return 0
        options = combinations(held | trace[step], min(capacity, len(held | trace[step])))
        return len(trace[step] - held) + min(fewest(step + 1, frozenset(o)) for o in options)

    window, rule, misses = window_over(trace, len(trace)), Belady(capacity, 7), 0
    buffer = np.full(capacity, -1)
    for step in trace:
        ids = np.array(list(step), int)
        slots = rule.slots(ids)
        assert (buffer[slots[slots >= 0]] == ids[slots >= 0]).all()
        window.advance()
        which, places = rule.admit(ids[slots < 0], window.next_use["t"])
        buffer[places] = ids[slots < 0][which]
        misses += (slots < 0).sum()
    assert misses == fewest(0, frozenset())


@given(TRACES, st.integers(1, 8))
def test_a_short_window_slides_and_is_never_wrong(trace, length):
    window = window_over(trace, length)
    for now in range(1, len(trace) + 1):
        window.advance()
        for row, seen in enumerate(window.next_use["t"]):
            true = next((s for s in range(now, len(trace)) if row in trace[s]), NEVER)
            assert seen == true or (seen == NEVER and true >= now + 0.75 * length)


@given(st.integers(0, 99), st.integers(0, 40_000))
def test_types_of_any_width_share_the_budget_without_passing_it(seed, budget):
    rng, sizes, most = np.random.default_rng(seed), np.array([21, 521, 3081]), np.array([40, 0, 12])
    occupancy = np.pad(rng.random((3, 6)).cumsum(1) * 4, ((0, 0), (1, 0)))
    slots = divide_budget(occupancy, sizes, most, budget)
    assert (slots <= most).all()
    assert min(budget, most @ sizes) - sizes.sum() <= slots @ sizes <= budget


def test_the_hot_set_ranks_rows_by_fetches_saved():
    uses, held = {"t": np.array([0, 1, 1, 5, 3, 0])}, {"t": np.array([0, 2])}
    chosen = [set(hot_set(uses, held, {"t": 10}, 10 * n)["t"]) for n in range(7)]
    assert chosen == [set(), {3}, {3, 4}, {2, 3, 4}, {1, 2, 3, 4}, *2 * [{0, 1, 2, 3, 4}]]

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachewatch.summary.counters import Distinct, Sizes


def distinct(names, limit):
    counter = Distinct()
    for name in names:
        counter.add(str(name), limit)
    return counter


def test_names_are_counted_exactly_up_to_the_limit():
    counter = distinct([*range(100), *range(100)], limit=100)
    assert (counter.count, counter.exact) == (100, True)


def test_past_the_limit_the_count_is_close_and_says_it_is_not_exact():
    counter = distinct(range(20_000), limit=1024)
    assert counter.count == pytest.approx(20_000, rel=0.1)
    assert not counter.exact
    assert len(counter.hashes) <= 1024


@pytest.mark.parametrize("parts", [(range(50), range(30, 3000)), (range(30, 3000), range(50))])
def test_merging_overlapping_counts_equals_counting_once(parts):
    merged = distinct(parts[0], limit=64)
    merged.merge(distinct(parts[1], limit=64), limit=64)
    assert merged == distinct(range(3000), limit=64)


@given(st.lists(st.integers(0, 10**7), min_size=1), st.sampled_from([50, 95]))
def test_percentiles_are_within_five_percent_and_the_largest_is_exact(values, percent):
    sizes = Sizes()
    for value in values:
        sizes.add(value)
    exact = sorted(values)[math.ceil(len(values) * percent / 100) - 1]
    assert sizes.percentile(percent) == pytest.approx(exact, rel=0.05)
    assert sizes.largest == max(values)

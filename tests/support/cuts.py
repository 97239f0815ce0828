"""Generated ways to cut a byte stream."""

from itertools import pairwise

from hypothesis import settings
from hypothesis import strategies as st

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
cut_points = st.lists(st.integers(0, 1000), max_size=12)


def cut(data, points):
    edges = [0, *sorted(point % (len(data) + 1) for point in points), len(data)]
    return [data[start:end] for start, end in pairwise(edges)]


def bytewise(data):
    return cut(data, range(len(data)))

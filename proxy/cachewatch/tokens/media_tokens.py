"""Tokens of an image from its dimensions, by the providers' published rules."""

from collections.abc import Callable
from math import ceil, sqrt

ImageRule = Callable[[int, int, bool], int]
"""(width, height, low detail) -> tokens"""


def flat(tokens: int) -> ImageRule:
    return lambda width, height, low_detail: tokens


def patches(cap: int, side: int = 32, longest: int | None = None, factor: float = 1.0) -> ImageRule:
    def rule(width: int, height: int, low_detail: bool) -> int:
        shrink = min(1.0, sqrt(cap * side * side / (width * height)), (longest or width + height) / max(width, height))
        return round(min(cap, ceil(width * shrink / side) * ceil(height * shrink / side)) * factor)

    return rule


def tiles(base: int, per_tile: int) -> ImageRule:
    def rule(width: int, height: int, low_detail: bool) -> int:
        shrink = min(1.0, 2048 / max(width, height), 768 / min(width, height))
        return base if low_detail else base + per_tile * ceil(width * shrink / 512) * ceil(height * shrink / 512)

    return rule

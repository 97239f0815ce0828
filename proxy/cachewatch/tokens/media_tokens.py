"""Tokens of an image from its dimensions, by the providers' published rules."""

from collections.abc import Callable
from math import ceil, sqrt

TILE_PX = 512
TILED_LONG_SIDE_PX = 2048
TILED_SHORT_SIDE_PX = 768
"""An image is shrunk to fit both before it is cut into tiles."""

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
        if low_detail:
            return base
        shrink = min(1.0, TILED_LONG_SIDE_PX / max(width, height), TILED_SHORT_SIDE_PX / min(width, height))
        across, down = ceil(width * shrink / TILE_PX), ceil(height * shrink / TILE_PX)
        return base + per_tile * across * down

    return rule

import pytest

from cachewatch.text import dollars


@pytest.mark.parametrize(
    ("usd", "shown"),
    [
        (None, "unpriced"),
        (0, "$0.00"),
        (1e-17, "$0.00"),
        (-0.00001, "$0.00"),
        (0.00001, "<$0.0001"),
        (-0.0123, "-$0.0123"),
        (1234.5, "$1,234.50"),
    ],
)
def test_a_price_is_never_shown_as_free_or_as_minus_zero(usd, shown):
    assert dollars(usd) == shown

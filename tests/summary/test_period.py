import pytest

from cachewatch.errors import UserError
from cachewatch.summary.period import parse_since
from tests.support.audits import MIDNIGHT


@pytest.mark.parametrize(
    ("text", "seconds_ago"),
    [("30m", 1800), ("24h", 86400), ("1.5d", 129_600), ("2025-12-31T23:00+01:00", 7200), ("99999w", MIDNIGHT)],
)
def test_spans_and_dates(text, seconds_ago):
    assert parse_since(text, MIDNIGHT) == MIDNIGHT - seconds_ago


@pytest.mark.parametrize("text", ["", "24", "-1h", "yesterday", "infh", "2026-13-01"])
def test_anything_else_is_refused_with_examples(text):
    with pytest.raises(UserError, match="24h"):
        parse_since(text, MIDNIGHT)

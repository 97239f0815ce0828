"""Every number that decides whether an alert fires or a panel changes colour."""

RECENT_MINUTES = 15
"""How far back the alerts that count requests look."""

ZERO_READS = 3
VOLATILE_MISSES = 3
FULL_WINDOW_ROUNDS = 3

SHARE_DROP = 0.2
"""Against the day before. In points of share: from 0.9 to under 0.7."""
SHARE_DROP_MIN_LOST = 0.1
"""Cold starts and compactions lower the share too. This much of the input must have been lost to faults."""
SHARE_DROP_MIN_TOKENS = 100_000
SHARE_DROP_FOR_MINUTES = 15

LOST_USD_PER_HOUR = 5

BALLAST_SHARE = 0.3
BALLAST_MIN_USD_PER_HOUR = 2
BALLAST_FOR_MINUTES = 15

LOST_AUDITS_SHARE = 0.01
DOWN_FOR_MINUTES = 2

POOR_SHARE_FROM_CACHE = 0.5
GOOD_SHARE_FROM_CACHE = 0.8
NOTABLE_LOST_USD = 0.01
NOTABLE_ASSUMED_SHARE = 0.01

"""PromQL that the alerts and the dashboard share."""

START_TIME = "cachewatch_start_time_seconds"


def growth(counter: str, seconds: int | str) -> str:
    """`increase`, but also right for a series that began inside the range.

    A series is born with its first event already counted, and `increase` sees no rise in that. So a series that
    some scrape lacked, or whose process is younger than the range, counts with its whole value. A series that is
    merely new to Prometheus does not, or a new Prometheus would take a month's misses for this hour's.
    """
    over = f"{counter}[{seconds}s]"
    scrapes = f"count_over_time({START_TIME}[{seconds}s])"
    return (
        f"(increase({over}) and resets({over}) > 0)\n"
        f"or ({counter} and count_over_time({over}) < on (job, instance) group_left () {scrapes})\n"
        f"or ({counter} and on (job, instance) time() - {START_TIME} < {seconds})\n"
        f"or increase({over})"
    )

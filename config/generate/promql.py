"""PromQL that the alerts and the dashboard share.

Prometheus's own `increase` and `rate` miss two things here. A series is born with its first event already counted. And
after a restart it may come back at a higher value than it had, which does not look like a reset.
"""

START_TIME = "cachewatch_start_time_seconds"
SAME_PROXY = "on (job, instance)"


def growth(counter: str, seconds: int | str, step: str = "") -> str:
    """What each process had counted by its end, or by now, less what had been counted before the range began.

    With no `step`, ended processes are looked for at each evaluation interval.
    """
    ago = f" offset {seconds}s"
    last_values = (
        f"{_by_process(counter)}\n"
        f"  or max_over_time(({_by_process(counter)})[{seconds}s:{step}])\n"
        f"  or {_by_process(counter, ago)}"
    )
    first_values = (
        f"{counter}{ago}\n  or {_first_of_running(counter, seconds)}\n  or {_first_of_ended(counter, seconds, step)}"
    )
    return f"sum without (started) (\n  {last_values}\n  or -({first_values})\n)"


def _first_of_running(counter: str, seconds: int | str) -> str:
    """An old process that was not scraped as the range began starts at its first values, not at zero."""
    over = f"[{seconds}s]"
    scrapes = f"{SAME_PROXY} group_left () count_over_time({START_TIME}{over})"
    is_old = f"{SAME_PROXY} {START_TIME} < time() - {seconds}"
    return f"(min_over_time({counter}{over}) and count_over_time({counter}{over}) == {scrapes} and {is_old})"


def _first_of_ended(counter: str, seconds: int | str, step: str) -> str:
    """The same for one that has ended since."""
    over, same_process = f"[{seconds}s:{step}]", "on (job, instance, started)"
    values = f"({_by_process(counter)}){over}"
    start_times = f"({_by_process(START_TIME)}){over}"
    return (
        f"sum without (started) (min_over_time({values})\n"
        f"    and count_over_time({values}) == {same_process} group_left () count_over_time({start_times})\n"
        f"    and {same_process} max_over_time({start_times}) < time() - {seconds}\n"
        f"    unless {SAME_PROXY} {START_TIME} offset {seconds}s)"
    )


def _by_process(counter: str, offset: str = "") -> str:
    started = f'count_values by (job, instance) ("started", {START_TIME}{offset})'
    return f"{counter}{offset} * {SAME_PROXY} group_left (started) {started}"


def adjusted(total: object, sign: str, part: object) -> str:
    """The total plus or minus a part that has no series until something is counted in it."""
    return f"({total} {sign} {part}\n  or {total})"


def per_second(counter: str, window: str) -> str:
    """`rate`, but a series that was born within the window counts with its whole value."""
    # Grafana gives the window as a duration only, so its seconds are counted.
    seconds = f"(5 * scalar(count_over_time(vector(1)[{window}:5s])))"
    newly_scraped = f"({START_TIME} unless {START_TIME} offset {window})"
    new_series = f"({counter} unless {counter} offset {window} unless {SAME_PROXY} {newly_scraped})"
    new_process = f"({counter} and {SAME_PROXY} {START_TIME} > time() - {seconds})"
    return f"({new_series} or {new_process}) / {seconds}\nor rate({counter}[{window}])"

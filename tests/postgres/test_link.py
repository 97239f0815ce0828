"""A database that hangs or crawls costs the caller little, and is taken back when it is well."""

import signal
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from cachewatch.history import database
from cachewatch.postgres import link as link_module
from cachewatch.postgres.link import Away, ImpatientLink
from tests.support.servers import wait_until


@pytest.fixture
def problems():
    return []


@pytest.fixture
def link(address, problems, monkeypatch):
    monkeypatch.setattr(link_module, "RETRY_INTERVAL_S", 0.05)
    with closing(ImpatientLink(address, database.schema(), problems.append)) as link:
        wait_until(lambda: link.is_up)
        yield link


def ask(link, query="SELECT 1"):
    return link.use(lambda db: db.execute(query).fetchone()[0])


def test_a_frozen_server_is_given_up_and_replaced(link, problems):
    backend = psutil.Process(ask(link, "SELECT pg_backend_pid()"))
    backend.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(Away):
            ask(link)
    finally:
        backend.send_signal(signal.SIGCONT)
    wait_until(lambda: link.is_up)
    assert ask(link) == 1
    [problem] = problems
    assert problem.endswith("no answer in 1 s")


def test_answers_that_are_each_in_time_but_all_slow_count_as_away(link, problems):
    with pytest.raises(Away):
        for _ in range(10):
            ask(link, "SELECT pg_sleep(0.3)::text")
    [problem] = problems
    assert "too slowly" in problem


def test_a_distant_database_is_kept_while_there_is_time_between_its_uses(link, problems, monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(link_module, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def takes_long(_db):
        clock.now += 0.3

    for _ in range(100):
        link.use(takes_long)
        clock.now += 0.5
    assert (link.is_up, problems) == (True, [])

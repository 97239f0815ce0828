"""A prompt is written as words, each a block of 1,000 tokens. `*` is a breakpoint, `+` one that lives an hour."""

from dataclasses import replace

import pytest
from msgspec import structs

from cachewatch.cache.rules import Rules
from cachewatch.cache.table import ENTRY_BYTES, Billed, Overlap, Query, Table, chain

MARKED = Rules("explicit", 1024, look_back=20, lifetime_s=300, long_lifetime_s=3600)
IMPLICIT = Rules("implicit", 1024, block_tokens=128, lifetime_s=1800)
LIFETIMES_S = {"*": 300, "+": 3600}


def query(prompt, at=0, rules=MARKED, **fields):
    words = prompt.split()
    blocks = [word.rstrip("*+") for word in words]
    made = Query(
        keys=chain(int.from_bytes(block.encode()) for block in blocks),
        edges=[1000 * count for count in range(len(blocks) + 1)],
        head_ends=(1, 2),
        breakpoints=[(end, LIFETIMES_S[word[-1]]) for end, word in enumerate(words, 1) if word[-1] in LIFETIMES_S],
        lifetime_s=rules.lifetime_s,
        tool_run=lambda index: blocks[index] if blocks[index] in ("call", "result") else "",
        rules=rules,
        time=at,
        first_byte_s=2,
    )
    return structs.replace(made, **fields)


def send(table, *arguments, billed=None, **fields):
    """The tokens that the request reads, and what keeps it from reading more."""
    request = query(*arguments, **fields)
    lookup = table.lookup(request)
    table.commit(request, lookup, billed, measured=billed is not None)
    return lookup.tokens, *(lookup.blocked.obstacles if lookup.blocked else ())


@pytest.fixture
def table():
    return Table(100)


def test_a_request_reads_up_to_the_marker_of_the_one_before(table):
    assert send(table, "tools system* task*") == (0,)
    assert send(table, "tools system* task call result*", 10) == (3000,)
    assert send(table, "tools system* other*", 20) == (2000,)


def test_a_changed_block_loses_every_entry_behind_it(table):
    send(table, "tools system* task*")
    assert send(table, "tools system2* task*", 10) == (0,)


def test_an_older_entry_is_found_when_a_change_is_undone(table):
    send(table, "tools plan* task*")
    send(table, "tools build* task more*", 10)
    assert send(table, "tools plan* task more again*", 20) == (3000,)


def test_no_entry_ends_between_markers(table):
    send(table, "tools system document question*")
    assert send(table, "tools system document* other*", 10) == (0,)


def test_a_lookup_stores_nothing(table):
    table.lookup(query("tools system*"))
    assert table.size_bytes == 0


@pytest.mark.parametrize(
    ("prompt", "at", "read"),
    [
        ("tools system*", 300, (2000,)),
        ("tools system*", 301, (0, "expired")),
        ("tools system+", 3600, (2000,)),
        ("tools system+", 3601, (0, "expired")),
        ("tools system*", 1, (0, "pending")),
        ("tools system*", 2, (2000,)),
        ("tools system*", None, (2000,)),
    ],
)
def test_an_entry_is_readable_from_its_writers_reply_to_the_end_of_its_lifetime(table, prompt, at, read):
    send(table, prompt)
    assert send(table, prompt, at) == read


def test_a_read_renews_the_lifetime(table):
    assert [send(table, "tools system*", at) for at in (0, 250, 500, 750)] == [(0,), (2000,), (2000,), (2000,)]


def test_a_request_that_ended_late_does_not_turn_the_clock_back(table):
    send(table, "tools system*", 200)
    send(table, "tools system*", 0)
    assert send(table, "tools system*", 450) == (2000,)


def test_it_can_answer_as_if_entries_lived_longer(table):
    send(table, "tools system*")
    late = query("tools system*", 900)
    assert (table.lookup(late).tokens, table.lookup(late, least_lifetime_s=3600).tokens) == (0, 2000)


def test_an_entry_behind_the_last_marker_is_not_read(table):
    send(table, "tools system* task*")
    assert send(table, "tools system* task more", 10) == (2000, "unmarked")


@pytest.mark.parametrize(("added", "read"), [(19, (3000,)), (20, (2000, "out_of_reach"))])
def test_a_marker_looks_back_twenty_positions_counting_its_own(table, added, read):
    send(table, "tools system* task*")
    assert send(table, "tools system* task" + " text" * added + "*", 10) == read


@pytest.mark.parametrize(("joins", "read"), [(True, (3000,)), (False, (2000, "out_of_reach"))])
def test_a_run_of_calls_or_results_can_be_one_position(table, joins, read):
    send(table, "tools system* task*")
    prompt = "tools system* task" + " call" * 15 + " result" * 15 + "*"
    assert send(table, prompt, 10, replace(MARKED, joins_tool_runs=joins)) == read


@pytest.mark.parametrize(("billed", "read"), [(None, 0), (Billed(read=0, written=1000), 1000)])
def test_a_prefix_below_the_minimum_is_stored_only_if_usage_says_so(table, billed, read):
    send(table, "tools* system", billed=billed)
    assert send(table, "tools* system", 10) == (read,)


def test_usage_gives_an_entry_its_exact_size(table):
    send(table, "tools system* task", billed=Billed(read=0, written=2111))
    assert send(table, "tools system* other", 10) == (2111,)


def test_an_hour_that_was_not_granted_is_five_minutes(table):
    send(table, "tools system+", billed=Billed(read=0, written=2000, short_lifetime=True))
    assert send(table, "tools system+", 400) == (0, "expired")


def test_an_entry_keeps_its_writer_when_another_conversation_reads_it(table):
    send(table, "tools system* first", sender="ada")
    send(table, "tools system* second", 10, sender="bob")
    entry = table.lookup(query("tools system* third", 20)).found.entry
    assert (entry.writer, entry.user) == ("ada", "bob")


def test_an_implicit_cache_needs_no_markers(table):
    send(table, "tools system task", 0, IMPLICIT)
    assert send(table, "tools system task more", 10, IMPLICIT) == (3000,)
    assert send(table, "tools system other", 20, IMPLICIT) == (2000,)


@pytest.mark.parametrize(("rules", "read"), [(IMPLICIT, 3400), (MARKED, 2000)])
def test_only_an_implicit_cache_reads_into_a_block_that_changed(table, rules, read):
    earlier = "tools system* task result*"
    send(table, earlier, 0, rules)
    overlap = Overlap(query(earlier).keys[-1], blocks=3, inner_tokens=400)
    assert send(table, "tools system* task edited*", 10, rules, overlap=overlap) == (read,)


def test_with_caching_off_nothing_is_stored_or_read(table):
    off = Rules("none", 0)
    send(table, "tools system*", 0, off)
    assert send(table, "tools system*", 10) == (0,)
    assert send(table, "tools system*", 20, off) == (0,)


def test_a_full_table_drops_what_was_used_longest_ago():
    table = Table(2)
    for at, system in enumerate(["first", "second", "first", "third"]):
        send(table, f"tools {system}*", 10 * at)
    held = [table.lookup(query(f"tools {system}*", 50)).tokens for system in ("first", "second", "third")]
    assert (held, table.size_bytes) == ([2000, 0, 2000], 2 * ENTRY_BYTES)


def test_restoring_brings_an_entry_back_and_never_ages_one(table):
    request = query("tools system*")
    entries = Table(1).commit(request, table.lookup(request))
    table.restore(entries.items())
    assert send(table, "tools system*", 250) == (2000,)
    table.restore(entries.items())
    assert send(table, "tools system*", 500) == (2000,)


def test_restoring_older_entries_does_not_push_out_one_that_was_just_asked_for():
    table = Table(3)
    request = query("tools system task*")
    latest = table.commit(request, table.lookup(request))
    send(table, "tools other* task*")
    table.restore(latest.items())
    table.restore(Table(1).commit(query("tools system*"), table.lookup(query("tools system*"))).items())
    assert send(table, "tools system task* call*", 10) == (3000,)

"""The docs against the product."""

import re
import tomllib
from contextlib import closing
from dataclasses import replace

import pytest

import cachewatch
from cachewatch.cli.main import main
from cachewatch.config import CacheRule, WhatIf, load_config
from cachewatch.history.database import MIGRATIONS, open_for_writing
from cachewatch.records import Audit, CacheReport, Culprit
from cachewatch.vocabulary import BALLAST_KINDS, CAUSES, KINDS, SECTIONS, VERDICTS
from cachewatch.whatif.remedies import REMEDIES
from tests.support.agents import START, prose
from tests.support.crowds import MarkedCache, Planned, Turn, billed
from tests.support.reports import audited, report_of, savings
from tests.support.requirements import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def page(name):
    return (CHECKOUT / "docs" / name).read_text()


def examples(name, language):
    found = re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)
    assert found
    return found


def test_every_link_leads_to_a_file_and_a_heading():
    links = [(path, link) for path in PAGES for link in re.findall(r"\]\((?!http)([^)]+)\)", path.read_text())]
    assert len(links) > 30
    broken = []
    for path, link in links:
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        if not target.exists():
            broken.append((path.name, link))
        elif anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            if anchor not in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]:
                broken.append((path.name, link))
    assert broken == []


def test_the_readme_lists_every_page():
    _, listing = PAGES[0].read_text().split("## Docs")
    assert [path.name for path in PAGES[1:] if f"(docs/{path.name})" not in listing] == []


def test_every_command_and_option_is_documented():
    text = "".join(path.read_text() for path in PAGES)
    assert [name for name in main.commands if f"cachewatch {name}" not in text] == []
    options = {option.opts[0] for command in main.commands.values() for option in command.params}
    assert [name for name in options if name.startswith("--") and name not in text] == []


def test_the_history_has_the_schema_and_the_tables_that_its_page_names(tmp_path):
    with closing(open_for_writing(tmp_path / "history.sqlite3")) as db:
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
        assert [name for (name,) in tables if f"`{name}`" not in page("history.md")] == []
    assert f"The schema is {len(MIGRATIONS)}." in page("history.md")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("causes.md", CAUSES + KINDS),
        ("concepts.md", SECTIONS + VERDICTS),
        ("ballast.md", BALLAST_KINDS + tuple(name for name, _, _ in REMEDIES) + tuple(WhatIf.model_fields)),
        ("cache-rules.md", CacheRule.model_fields),
        ("development.md", cachewatch.__all__),
        (
            "recordings.md",
            {*Audit.__struct_fields__, *CacheReport.__struct_fields__, *Culprit.__struct_fields__} - {"trace"},
        ),
    ],
)
def test_every_public_word_is_documented(name, words):
    assert [word for word in words if f"`{word}`" not in page(name)] == []


@pytest.mark.parametrize("name", ["cache-rules.md", "configuration.md", "findings.md"])
def test_configuration_examples_load(name, tmp_path):
    for example in examples(name, "yaml"):
        (tmp_path / "example.yaml").write_text(example)
        assert load_config(tmp_path / "example.yaml").model_fields_set


def test_the_python_examples_run():
    scope = {}
    for example in examples("development.md", "python"):
        exec(example, scope)
    assert scope["audit"].result == "ok"
    assert scope["latest"] == []


def test_the_layers_are_those_that_lint_holds():
    [contract] = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    rows = ["| `" + layer.replace(" | ", "`, `") + "` |" for layer in contract["layers"]]
    positions = [page("development.md").index(row) for row in rows]
    assert positions == sorted(positions)


WORKED_REQUESTS = [("Ada", 1, 0), ("Ada", 2, 10), ("Bob", 1, 20), ("Bob", 2, 30), ("Bob", 3, 630)]
"""The example of verdicts.md: the user, the round and the second at which it starts."""


def support_request(user, number, at_s):
    turns = tuple(Turn(f"call_{user}_{n}", "Looking it up.", prose(f"{user} {n}", 80)) for n in range(number - 1))
    system = f"You are talking to {user}.\n{prose('policy', 300)}"
    return Planned(0, number, START + at_s, ("search",), (system,), prose(user, 3), turns)


def with_name_moved(request):
    name, policy = request.system[0].split("\n", 1)
    return replace(request, system=(policy,), task=f"{name}\n{request.task}")


def test_the_worked_example_has_the_verdicts_that_the_product_gives():
    exchanges, _ = billed([support_request(*request) for request in WORKED_REQUESTS], MarkedCache())
    for (user, number, at_s), audit in zip(WORKED_REQUESTS, audited(exchanges), strict=True):
        cache, usage = audit.cache, audit.usage
        tokens = (usage.input_total, cache.ideal_tokens, cache.expected_tokens, usage.cache_read)
        cells = [
            f"{at_s // 60}:{at_s % 60:02}",
            f"{user}, round {number}",
            *(f"{count:,}" for count in tokens),
            ": ".join(f"`{word}`" for word in [cache.verdict, *(culprit.cause for culprit in cache.causes)]),
            f"${cache.lost_usd:.4f}",
        ]
        assert f"| {' | '.join(cells)} |" in page("verdicts.md")


def test_the_worked_example_has_the_savings_that_the_product_gives():
    plan = [support_request(*request) for request in WORKED_REQUESTS]
    exchanges, usd = billed(plan, MarkedCache())
    saved = savings(report_of(audited(exchanges)))
    rows = re.findall(r"(?m)^\| `(\w+)` \| (-?)\$([\d.]+) \|", page("verdicts.md"))
    assert len(rows) == 3
    assert [float(sign + amount) for _, sign, amount in rows] == [round(saved[name], 4) for name, _, _ in rows]
    assert saved["stable_first"] == pytest.approx(usd - billed(map(with_name_moved, plan), MarkedCache())[1])

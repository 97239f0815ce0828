"""The docs against the product."""

import re

import pytest

from cachewatch.config import load_config
from cachewatch.records import Audit, CacheReport, Culprit
from cachewatch.vocabulary import BALLAST_KINDS, CAUSES, KINDS, SECTIONS, VERDICTS
from cachewatch.whatif.remedies import REMEDIES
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
    for path, link in links:
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        assert target.exists(), (path.name, link)
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], link


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("causes.md", CAUSES + KINDS),
        ("concepts.md", SECTIONS + VERDICTS),
        ("ballast.md", BALLAST_KINDS + tuple(name for name, _, _ in REMEDIES)),
        (
            "recordings.md",
            {*Audit.__struct_fields__, *CacheReport.__struct_fields__, *Culprit.__struct_fields__} - {"trace"},
        ),
    ],
)
def test_every_public_word_is_documented(name, words):
    assert [word for word in words if f"`{word}`" not in page(name)] == []


@pytest.mark.parametrize("name", ["configuration.md", "history.md"])
def test_configuration_examples_load(name, tmp_path):
    for example in examples(name, "yaml"):
        (tmp_path / "example.yaml").write_text(example)
        assert load_config(tmp_path / "example.yaml").model_fields_set


def test_the_python_example_runs():
    scope = {}
    exec(examples("development.md", "python")[0], scope)
    assert scope["audit"].result == "ok"

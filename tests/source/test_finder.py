import json
import os

import pytest

from cachewatch.records import Source
from cachewatch.source import finder
from cachewatch.source.finder import SourceFinder
from cachewatch.source.project import Bounds
from tests.source.layouts import COPY, F_STRING, LAYOUTS, culprit_of, write

TEMPLATE = json.dumps(COPY)


@pytest.fixture(scope="module")
def culprit():
    return culprit_of(LAYOUTS["f-string"])


def found(folder, culprit, **options):
    return SourceFinder(folder, **options).locate([culprit]).sources[0]


@pytest.mark.parametrize(
    "others",
    [
        {".gitignore": "build/\n", "build/a.py": COPY},
        {".gitignore": "\ufeffold.py\r\n", "old.py": COPY},
        {".gitignore": "!\nbad\\\n[z-a]\nold.py", "old.py": COPY},
        {"pkg/.gitignore": "/gen.py", "pkg/gen.py": COPY},
        {".gitignore": "*.py", "app/.gitignore": "!agent.py", "b.py": COPY},
        {".gitignore": "build/", "build/.gitignore": "!a.py", "build/a.py": COPY},
        {".git/info/exclude": "mine.py", "mine.py": COPY},
        {".gitignore": "*a" * 12 + "*b\nold.py", "a" * 60: "", "old.py": COPY},
        {"node_modules/a/a.js": COPY, "env/pyvenv.cfg": "", "env/lib/a.py": COPY},
        {"run.log": COPY, "calls.jsonl": TEMPLATE, "tests/cassettes/a.yaml": COPY},
        {"tape.yaml": f"interactions:\n- request:\n    body: {TEMPLATE}"},
        {"calls.json": f'[{{"request_body": {TEMPLATE}}}]'},
        {"a.bin": f"\0{COPY}"},
    ],
    ids=lambda files: " ".join(files),
)
def test_a_copy_that_is_no_source_is_no_rival(others, culprit, tmp_path):
    expected = write(tmp_path, {"app/agent.py": F_STRING} | others)
    assert found(tmp_path, culprit) == expected


def test_a_nested_ignore_file_speaks_only_for_its_folder(culprit, tmp_path):
    expected = write(tmp_path, {"a/.gitignore": "agent.py", "b/agent.py": F_STRING})
    assert found(tmp_path, culprit) == expected


def test_the_rules_of_the_checkout_hold_in_its_subfolder_unless_they_ignore_it_all(culprit, tmp_path):
    write(tmp_path, {".git/HEAD": "", ".gitignore": "old.py\nout/", "app/a.py": COPY, "app/old.py": COPY})
    write(tmp_path, {"out/a.py": COPY})
    assert found(tmp_path / "app", culprit) == found(tmp_path / "out", culprit) == Source("a.py", 3)


def test_a_named_file_is_left_out(culprit, tmp_path):
    expected = write(tmp_path, {"a.py": F_STRING, "body.txt": COPY})
    assert found(tmp_path, culprit) is None
    assert found(tmp_path, culprit, left_out=[tmp_path / "body.txt"]) == expected


def test_links_are_not_followed_and_a_fifo_is_not_opened(culprit, tmp_path, monkeypatch):
    project = tmp_path / "project"
    write(tmp_path, {"outside/a.py": COPY})
    expected = write(project, {"agent.py": F_STRING})
    (project / "file.py").symlink_to(tmp_path / "outside/a.py")
    (project / "folder").symlink_to(tmp_path / "outside")
    (project / "loop").symlink_to(project)
    os.mkfifo(project / "pipe.py")
    os.mkfifo(project / ".gitignore")
    opened, real_open = set(), os.open
    monkeypatch.setattr(os, "open", lambda path, *rest: opened.add(os.path.basename(path)) or real_open(path, *rest))
    assert found(project, culprit) == expected
    assert opened == {"agent.py"}


@pytest.mark.parametrize(
    ("bounds", "words"),
    [
        (Bounds(files=2), "limit of 2 files"),
        (Bounds(total_bytes=15), "limit of 15 bytes"),
        (Bounds(seconds=0), "limit of 0 seconds"),
        (Bounds(file_bytes=50), "1 text file over its limit of 50 bytes"),
    ],
)
def test_a_bound_that_is_hit_is_named(bounds, words, culprit, tmp_path):
    expected = write(tmp_path, {"a.txt": "ten bytes.", "b.txt": "ten bytes.", "z.py": F_STRING})
    sources, [note] = SourceFinder(tmp_path, bounds=bounds).locate([culprit])
    assert sources == [None]
    assert words in note
    assert SourceFinder(tmp_path).locate([culprit]) == ([expected], [])


def test_a_label_alone_does_not_count_after_a_search_that_was_cut_short(tmp_path):
    layout = LAYOUTS["header before a file"]
    write(tmp_path, layout.files | {"z.py": "pass"})
    assert found(tmp_path, culprit_of(layout), bounds=Bounds(files=2)) is None


def test_an_answer_is_kept_for_a_while_and_then_follows_the_file(culprit, tmp_path, monkeypatch):
    first = write(tmp_path, {"a.py": F_STRING})
    patient = SourceFinder(tmp_path)
    assert patient.locate([culprit]).sources == [first]
    monkeypatch.setattr(finder, "FRESH_S", 0)
    eager = SourceFinder(tmp_path)
    eager.locate([culprit])
    moved = write(tmp_path, {"a.py": f"import os\n{F_STRING}"})
    assert (patient.locate([culprit]).sources, eager.locate([culprit]).sources) == ([first], [moved])


def test_a_file_name_cannot_steer_a_terminal(culprit, tmp_path):
    write(tmp_path, {"a\x1b[2J.py": F_STRING})
    assert found(tmp_path, culprit).file == "a\\x1b[2J.py"

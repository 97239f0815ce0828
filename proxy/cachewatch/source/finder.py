"""Looks culprits up in a project's folder: one pass over its files serves them all."""

import math
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from cachewatch.records import Culprit, Source
from cachewatch.source.matching import Sought
from cachewatch.source.project import BoundReached, Bounds, Project
from cachewatch.source.templates import tokens_of, unescaped
from cachewatch.text import plural, printable

FRESH_S = 60
"""A live page asks every few seconds. It gets the same answer for this long, and then one for the files as they are."""

_Key = tuple[str, str | None, int | None]


class Located(NamedTuple):
    sources: list[Source | None]
    """One for each culprit."""
    notes: list[str]
    """What the search left out."""


class SourceFinder:
    """It reads files for up to `Bounds.seconds`, so it is not for an event loop. Use it from one thread."""

    def __init__(self, root: Path, left_out: Iterable[Path] = (), bounds: Bounds | None = None) -> None:
        self._root, self._left_out, self._bounds = root, tuple(left_out), bounds or Bounds()
        self._known: dict[_Key, Source | None] = {}
        self._notes: list[str] = []
        self._stale_at = -math.inf

    def locate(self, culprits: Sequence[Culprit | None]) -> Located:
        if time.monotonic() >= self._stale_at:
            self._known, self._notes, self._stale_at = {}, [], time.monotonic() + FRESH_S
        sought = {
            _key(it): Sought(it.passage, it.kind)
            for it in culprits
            if it and it.passage and _key(it) not in self._known
        }
        if sought:
            self._search(sought)
        return Located([self._known.get(_key(it)) if it else None for it in culprits], self._notes)

    def _search(self, sought: dict[_Key, Sought]) -> None:
        self._notes, saw_all = [], True
        try:
            project = Project(self._root, self._left_out, self._bounds)
        except OSError as error:  # The current folder may have been removed.
            self._notes.append(f"The folder could not be searched for source lines: {error.strerror}.")
            return
        try:
            _look_through(project, list(sought.values()))
        except BoundReached as bound:
            saw_all = False
            self._notes.append(
                f"The search for source lines stopped at its limit of {bound}, so it may have missed a line or a "
                "second copy of one. Name a smaller folder as the source."
            )
        answers = {key: each.answer(saw_all) for key, each in sought.items()}
        if project.too_large and None in answers.values():
            files, limit = plural(project.too_large, "text file"), self._bounds.file_bytes
            self._notes.append(f"The search for source lines left out {files} over its limit of {limit:,} bytes.")
        self._known |= answers


def _look_through(project: Project, sought: list[Sought]) -> None:
    for file in project.files():
        text, is_yaml = unescaped(file.text), file.name.endswith((".yaml", ".yml"))
        for each in sought:
            project.check_time()
            for region in each.regions_of(text):
                for _ in each.look_in(printable(file.name), text, tokens_of(text, region, is_yaml)):
                    project.check_time()


def _key(culprit: Culprit) -> _Key:
    """The passage itself differs in every request."""
    return culprit.finding, culprit.path, culprit.line

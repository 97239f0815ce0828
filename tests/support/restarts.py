"""Auditors that share a data folder, as one process after another does."""

from cachewatch.audit.auditor import Auditor
from cachewatch.config import Config
from cachewatch.sketches.key import key_in
from cachewatch.sketches.store import SketchStore


class Restarts:
    def __init__(self, folder, **settings):
        self.folder, self.config, self.problems = folder, Config(**settings), []
        self.store = self._auditor = None

    def start(self):
        self.stop()
        self.store = SketchStore(self.config, key_in(self.folder), self.folder, self.problems.append)
        self._auditor = Auditor(self.config, self.store)
        return self._auditor

    def stop(self):
        if self._auditor:
            self._auditor.save()
            self.store.close()
            self._auditor = None


class AlwaysRestarting(Restarts):
    """In the place of an auditor: every request meets a new one."""

    def audit(self, exchange):
        return self.start().audit(exchange)

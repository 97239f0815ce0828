"""Reads the text of a /metrics page. Names are given without the `cachewatch_` prefix."""

from collections import defaultdict

import aiohttp
from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, text):
        self.families = list(text_string_to_metric_families(text))
        self.samples = [sample for family in self.families for sample in family.samples]

    @classmethod
    async def of(cls, admin_url):
        async with aiohttp.request("GET", f"{admin_url}/metrics", raise_for_status=True) as reply:
            return cls(await reply.text())

    def select(self, name, **labels):
        return [s for s in self.samples if s.name == f"cachewatch_{name}" and labels.items() <= s.labels.items()]

    def total(self, name, **labels):
        return sum(sample.value for sample in self.select(name, **labels))

    def by(self, label, name, **labels):
        totals = defaultdict(float)
        for sample in self.select(name, **labels):
            totals[sample.labels[label]] += sample.value
        return dict(totals)

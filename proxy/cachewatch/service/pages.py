"""Holds waiting request bodies as shared pages. Each round resends the last, so a burst takes little room."""

from collections import Counter

from xxhash import xxh3_128_intdigest

PAGE_BYTES = 16_384


class SharedPages:
    def __init__(self) -> None:
        self._pages: dict[int, bytes] = {}
        self._holders: Counter[int] = Counter()
        self.size_bytes = 0

    def hold(self, body: bytes) -> tuple[list[int], list[bytes]]:
        """The keys to release later, and the pages that make up the body."""
        view, keys = memoryview(body), []
        for start in range(0, len(body), PAGE_BYTES):
            page = view[start : start + PAGE_BYTES]
            keys.append(key := xxh3_128_intdigest(page))
            if key not in self._pages:
                self._pages[key] = bytes(page)
                self.size_bytes += len(page)
        self._holders.update(keys)
        return keys, [self._pages[key] for key in keys]

    def release(self, keys: list[int]) -> None:
        for key in keys:
            self._holders[key] -= 1
            if not self._holders[key]:
                del self._holders[key]
                self.size_bytes -= len(self._pages.pop(key))

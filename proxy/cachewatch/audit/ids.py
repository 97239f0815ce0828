"""The id of an audit derives from its exchange, so that reading the same traffic again gives the same ids."""

from xxhash import xxh3_64, xxh3_64_hexdigest

from cachewatch.exchange import Exchange
from cachewatch.lru import Lru

MAX_REMEMBERED = 10_000


class Ids:
    def __init__(self) -> None:
        self._copies: Lru[str, list[int]] = Lru(MAX_REMEMBERED)

    def of(self, exchange: Exchange) -> str:
        """A file's name plays no part. Exact copies of an exchange are told apart by their order."""
        moment = exchange.seq if exchange.time is None else exchange.time
        digest = xxh3_64(ascii((moment, exchange.app, exchange.url, len(exchange.request_body))).encode())
        digest.update(exchange.request_body)
        digest.update(exchange.response_body)
        first = digest.hexdigest()
        copies = self._copies.setdefault(first, [0])
        copies[0] += 1
        return first if copies[0] == 1 else xxh3_64_hexdigest(f"{first} {copies[0]}".encode())

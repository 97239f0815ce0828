"""The secret under which digests are stored. Without it, stored state confirms no guess at a prompt or a credential."""

import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path

from cachewatch.errors import UserError

FILE_NAME = "digest.key"
KEY_BYTES = 32
ONLY_IN_MEMORY = "Until the next start, conversations are remembered in memory only."


@dataclass(frozen=True, slots=True)
class DigestKey:
    secret: bytes = field(default_factory=lambda: secrets.token_bytes(KEY_BYTES), repr=False)

    def derived(self, purpose: str) -> bytes:
        """No two uses share a key."""
        return blake2b(purpose.encode(), key=self.secret, digest_size=KEY_BYTES).digest()


class KeyedDigests:
    """Turns a digest into one that only the holder of the key can compute."""

    def __init__(self, key: DigestKey, purpose: str, size_bytes: int) -> None:
        self._keyed = blake2b(key=key.derived(purpose), digest_size=size_bytes)

    def __call__(self, digest: int) -> int:
        keyed = self._keyed.copy()
        keyed.update(digest.to_bytes(9, signed=True))
        return int.from_bytes(keyed.digest())


def key_in(folder: Path) -> DigestKey:
    """It is made on first use."""
    path = folder / FILE_NAME
    try:
        if not path.exists():
            _create(path)
        secret = bytes.fromhex(path.read_text("utf-8-sig"))
    except OSError as error:
        raise UserError(f"cannot use the key at {path}: {error.strerror}; choose another --data-dir") from None
    except ValueError:
        secret = b""
    if len(secret) != KEY_BYTES:
        raise UserError(f"the key at {path} is not {2 * KEY_BYTES} hex digits; restore it, or delete it for a new one")
    return DigestKey(secret)


def _create(path: Path) -> None:
    """A link appears whole or not at all, so that processes which start together agree on one key."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        print(DigestKey().secret.hex(), file=draft, flush=True)
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)

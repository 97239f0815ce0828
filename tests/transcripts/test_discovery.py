from pathlib import Path

import pytest

from cachewatch.transcripts.discovery import is_private


@pytest.mark.parametrize("packed", ["", ".gz", ".xz", ".zst"])
def test_credentials_are_private_also_in_a_compressed_backup(packed):
    names = ("auth.json", "oauth_creds.json", "keys.db", "session-1.json", "rollout-1.jsonl")
    assert [is_private(Path(name + packed)) for name in names] == [True, True, True, False, False]

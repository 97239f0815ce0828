"""The password of `history.url` is in no message, whatever is wrong with the URL or the server."""

import pytest

from cachewatch.config import Config, load_config
from cachewatch.errors import UserError
from cachewatch.history.database import history_of
from cachewatch.history.reader import read_history
from cachewatch.postgres import address as address_module
from tests.support.servers import free_address

PARTS = ("Xyzzy", "Plugh")


def failure(url, monkeypatch):
    monkeypatch.setenv("CACHEWATCH_HISTORY__URL", url)
    with pytest.raises(UserError) as raised, read_history(history_of(load_config())):
        pass
    assert not any(part in str(raised.value) for part in PARTS)
    return str(raised.value)


@pytest.mark.parametrize("between", ["@", "/", "?", "#", "%", " ", "[", "%00"])
def test_a_password_that_would_be_misread_is_refused_with_the_way_out(between, monkeypatch):
    assert "percent-encode" in failure(f"postgresql://me:Xyzzy{between}Plugh@127.0.0.1/db", monkeypatch)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("mysql://me:Xyzzy@127.0.0.1/db", "expected postgresql://"),
        ("host=127.0.0.1 password=Xyzzy", "expected postgresql://"),
        ("postgresql://127.0.0.1/db&user=me&password=Xyzzy", "a ? before"),
        ("postgresql://me:Xyzzy/db", "HOST:PORT"),
        ("postgresql://127.0.0.1/db?password=Xyzzy&Plugh", "a parameter"),
        ("postgresql://me:Xyzzy%ff@127.0.0.1:1/db", "history.url"),
        ("postgresql://me:Xyzzy%40Plugh@{closed}/db", "refused"),
        (" POSTGRES://{closed}/db?password=Xyzzy\r\n", "refused"),
    ],
)
def test_other_mistakes_are_named(url, words, monkeypatch):
    assert words in failure(url.format(closed=free_address()), monkeypatch)


def test_a_wrong_password_is_named_with_the_place(postgres, monkeypatch):
    message = failure(f"postgresql://admin:Xyzzy@{postgres.place}/postgres", monkeypatch)
    assert f"at postgresql://{postgres.place}/postgres" in message
    assert "password authentication failed" in message


def test_a_configuration_does_not_print_its_secrets():
    config = Config(history={"url": "postgresql://me:Xyzzy@db/name?sslpassword=Plugh", "digest_key": "ab" * 32})
    printed = f"{config!r} {config.model_dump_json()} {history_of(config)} {[history_of(config)]}"
    assert not any(secret in printed for secret in (*PARTS, "abab"))


def test_a_bad_digest_key_is_not_quoted(monkeypatch):
    monkeypatch.setenv("CACHEWATCH_HISTORY__DIGEST_KEY", "Xyzzy")
    assert "64 hex digits" in failure("postgresql://127.0.0.1/db", monkeypatch)


def test_without_the_driver_it_names_the_extra(monkeypatch):
    monkeypatch.setattr(address_module, "find_spec", lambda _: None)
    assert ".[postgres]" in failure("postgresql://127.0.0.1/db", monkeypatch)

import re

import pytest
import yaml

from cachewatch.config import Config, load_config
from cachewatch.errors import UserError
from tests.support.requirements import CHECKOUT

EXAMPLE = CHECKOUT / "config" / "cachewatch.yaml"


@pytest.fixture
def load(tmp_path):
    def load(content, **flags):
        (tmp_path / "c.yaml").write_bytes(content.encode())
        return load_config(tmp_path / "c.yaml", **flags)

    return load


def test_flags_override_variables_which_override_the_file(load, monkeypatch):
    monkeypatch.setenv("CACHEWATCH_LISTEN", "127.0.0.1:2")
    monkeypatch.setenv("CACHEWATCH_ADMIN_LISTEN", "127.0.0.1:2")
    monkeypatch.setenv("CACHEWATCH_WINDOW__NEAR", "0.5")
    config = load(
        "listen: 127.0.0.1:1\nadmin_listen: 127.0.0.1:1\nwindow: {near: 0.1, full: 0.6}",
        listen="127.0.0.1:3",
        record=None,
    )
    assert (config.listen, config.admin_listen, config.window.near, config.window.full) == (
        "127.0.0.1:3",
        "127.0.0.1:2",
        0.5,
        0.6,
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("warnings: {zero_read: 2}", "warnings.zero_read: unknown key; did you mean warnings.zero_reads?"),
        ("window: {Near: 0.5}", "window.Near: unknown key; did you mean window.near?"),
        ("warnings: {zero_reads: 0}", "warnings.zero_reads: Input should be greater than 0 (got 0)"),
        ("listen: 8788", "listen: "),
        ("upstream: ftp://x", "upstream: expected an http"),
        ("models: {m: {price: {input: 1}}}", "models.m.price.output: Field required"),
        ("limits: {}\nlimits: {}", "c.yaml:2: not valid YAML: 'limits' is given twice"),
        ("a: [", "not valid YAML"),
        ("- a", "top level"),
        ("a: " + "[" * 5000, "c.yaml"),
    ],
)
def test_a_mistake_names_itself(load, content, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load(content)


def test_a_rejected_url_does_not_echo_its_secret(load):
    with pytest.raises(UserError) as error:
        load("upstream: https://me:CANARY@x.test")
    assert "CANARY" not in str(error.value)


def test_the_example_states_the_defaults_however_it_is_saved(load):
    text = EXAMPLE.read_text()
    assert load(text) == load("\ufeff" + text.replace("\n", "\r\n")) == load("") == Config()


def test_the_example_shows_every_key_and_its_commented_lines_are_valid(load):
    uncommented = re.sub(r"(?m)^( *)#(?! \S)", r"\1", EXAMPLE.read_text())
    values = yaml.safe_load(uncommented)
    for name, default in Config().model_dump().items():
        assert name in values
        assert not (isinstance(default, dict) and default) or values[name].keys() == default.keys()
    assert load(re.sub(r"ca_bundle: .*", f"ca_bundle: {EXAMPLE}", uncommented)).models


@pytest.mark.parametrize(
    ("name", "meant"),
    [("UPSTEAM", "UPSTREAM"), ("LIMITS_BODY_BYTES", "LIMITS__BODY_BYTES"), ("WEBHOOK_URL", "WARNINGS__WEBHOOK_URL")],
)
def test_a_misspelt_variable_names_itself(monkeypatch, name, meant):
    monkeypatch.setenv(f"CACHEWATCH_{name}", "1")
    with pytest.raises(UserError, match=rf"CACHEWATCH_{name} is not a setting; did you mean CACHEWATCH_{meant}\?"):
        load_config()


def test_variables_that_other_tools_set_are_left_alone(monkeypatch):
    for name in (
        "PORT",
        "PORT_8788_TCP",
        "SERVICE_HOST",
        "ADMIN_PORT",
        "ADMIN_SERVICE_HOST",
        "VERSION",
        "URL",
        "CONFIG",
    ):
        monkeypatch.setenv(f"CACHEWATCH_{name}", "1")
    assert load_config() == Config()

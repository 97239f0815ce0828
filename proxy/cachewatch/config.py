"""The one validated configuration: flags over CACHEWATCH_* variables over the YAML file."""

import difflib
import os
import re
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import (
    BaseModel,
    ByteSize,
    ConfigDict,
    Field,
    FilePath,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from cachewatch.config_file import MAX_FILE_BYTES as MAX_FILE_BYTES
from cachewatch.config_file import read_values
from cachewatch.config_values import (
    Address,
    BaseUrl,
    Dollars,
    HeaderName,
    Pattern,
    Positive,
    Route,
    Share,
    Size,
    TagKey,
    TagValue,
    UserPath,
)
from cachewatch.config_values import is_loopback as is_loopback
from cachewatch.config_values import split_address as split_address
from cachewatch.errors import UserError
from cachewatch.postgres.address import checked_url
from cachewatch.tags import MAX_TAGS
from cachewatch.text import printable
from cachewatch.vocabulary import Caching, DropsThinking, Level

BUILT_IN_UPSTREAMS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com",
    "gemini": "https://generativelanguage.googleapis.com",
    "openrouter": "https://openrouter.ai",
}
MAX_METRIC_TAGS = 4
"""Each multiplies the number of series."""
PREFIX = "CACHEWATCH_"

_NEAR_MISS_SIMILARITY = 0.8
"""Stricter than for a key in the file, since a variable may belong to another tool."""
_COMMON_NAMES = ("URL",)
"""Other tools set CACHEWATCH_URL to say where the proxy is. It is not `history.url` without its group."""
_SECRET_KEYS = ("token", "webhook_url", "history", "history.url", "digest_key")
"""By how they end. `history` is one because its URL may be given in place of the group."""


class _Group(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _allow_empty(cls, value: object) -> object:
        """A heading whose keys are all commented out is null in YAML."""
        return {} if value is None else value


class Relay(_Group):
    connect_timeout_s: Positive = 10
    read_timeout_s: Positive | None = None
    shutdown_grace_s: Positive = 600
    ca_bundle: FilePath | None = None


class Limits(_Group):
    body_bytes: Size = ByteSize(64 * 2**20)
    queue_bytes: Size = ByteSize(128 * 2**20)
    memory_bytes: Size = ByteSize(64 * 2**20)
    audit_timeout_s: Positive = 60
    label_values: PositiveInt = 50


class Warnings(_Group):
    zero_reads: PositiveInt = 3
    webhook_url: SecretStr | None = None
    webhook_per_hour: PositiveInt = 12

    @field_validator("webhook_url")
    @classmethod
    def _check_webhook(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("http://", "https://")):
            raise ValueError("expected an http:// or https:// URL")
        return url or None


class Ballast(_Group):
    duplicate_min_tokens: PositiveInt = 50
    stale_min_tokens: PositiveInt = 2000
    stale_after_rounds: PositiveInt = 10
    stale_media_after_rounds: PositiveInt = 3
    markup_min_tokens: PositiveInt = 200
    polling_max_new_tokens: PositiveInt = 200
    polling_rounds: PositiveInt = 3


class Window(_Group):
    near: Share = 0.7
    full: Share = 0.9

    @model_validator(mode="after")
    def _check_order(self) -> "Window":
        if self.near > self.full:
            raise ValueError("near must not be above full")
        return self


class WhatIf(_Group):
    runs_per_month: PositiveInt = 1000
    cap_output_tokens: PositiveInt = 2000
    rolling_rounds: PositiveInt = 10
    compact_at_tokens: PositiveInt = 100_000
    summary_tokens: PositiveInt = 2000
    clear_at_tokens: PositiveInt = 50_000
    clear_keep_results: NonNegativeInt = 3
    ping_for_s: Positive = 3600


class History(_Group):
    enabled: bool = True
    max_age_days: Positive = 30
    max_bytes: Size = ByteSize(2**30)
    store_user: bool = False
    url: SecretStr | None = None
    digest_key: SecretStr | None = None

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: SecretStr | None) -> SecretStr | None:
        return SecretStr(checked_url(url.get_secret_value())) if url else None

    @field_validator("digest_key")
    @classmethod
    def _check_digest_key(cls, key: SecretStr | None) -> SecretStr | None:
        if key and not re.fullmatch(r"[0-9a-fA-F]{64}", key.get_secret_value().strip()):
            raise ValueError("expected 64 hex digits, as from `openssl rand -hex 32`")
        return key or None


class Metrics(_Group):
    tags: list[TagKey] = Field(default=[], max_length=MAX_METRIC_TAGS)


class Ingest(_Group):
    hold_s: Positive = 10
    body_bytes: Size = ByteSize(20 * 2**20)
    memory_bytes: Size = ByteSize(128 * 2**20)
    tags: list[TagKey] = Field(default=["team", "project", "environment", "release", "version"], max_length=MAX_TAGS)


class Accepted(_Group):
    finding: str
    reason: str

    @field_validator("finding", mode="before")
    @classmethod
    def _check_id(cls, finding: object) -> str:
        # YAML reads an id of digits as a number, and one with a leading zero even as another number.
        if not re.fullmatch(r"[0-9a-f]{12}", text := str(finding).strip().lower()):
            raise ValueError("expected the id of a finding, in quotes, as a report prints it")
        return text

    @field_validator("reason")
    @classmethod
    def _check_reason(cls, reason: str) -> str:
        if not reason.strip():
            raise ValueError("say why this cost is accepted")
        return printable(" ".join(reason.split()))


class TokenPrices(_Group):
    """USD per million tokens. A cache price that is left out is the input price."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_long: Dollars | None = None


class Price(TokenPrices):
    above: dict[PositiveInt, TokenPrices] = {}
    """Long-context tiers: the prices of a whole request whose prompt is larger than the key."""


class Model(_Group):
    price: Price | None = None
    context_window: PositiveInt | None = None
    caching: Caching | None = None
    cache_min_tokens: NonNegativeInt | None = None
    cache_lifetime_s: Positive | None = None


class CacheRule(_Group):
    """An entry of cache/rules.yaml or of `cache_rules`. Only the fields that it states apply; the defaults never do."""

    model: Pattern | None = None
    host: Pattern | None = None
    path: Pattern | None = None
    api: Pattern | None = None
    provider: Pattern | None = None
    marked: bool | None = None
    """The conditions end here. An entry applies where all that it states hold."""
    source: str = ""
    checked: date | None = None

    caching: Caching = "implicit"
    min_tokens: NonNegativeInt = 0
    block_tokens: PositiveInt = 1
    """Reads come in whole blocks of this size."""
    margin_tokens: NonNegativeInt = 0
    """How far beyond one block a healthy read may fall short."""
    look_back: PositiveInt | None = None
    """How many positions before a breakpoint are searched for an entry."""
    joins_tool_runs: bool = False
    """A run of calls, or of results, is one position."""
    lifetime_s: Positive | None = None
    long_lifetime_s: Positive | None = None
    long_write_factor: Positive = 1
    """Times the input price, where the price data has no figure."""
    ignores_markers: bool = False
    """The endpoint takes markers, and caches nothing."""
    strips_billing_line: bool = False
    drops_thinking: DropsThinking = "never"
    keeps_thinking_if: dict[str, Any] = {}
    """Members of the request, by their dotted path, with the value that makes the provider keep thinking."""
    parameters: dict[str, Level] = {}
    """Settings that are part of the prefix, with the first level that a change loses."""
    defaults: dict[str, Any] = {}
    """Values of those settings that are the same as leaving them out."""
    routing_headers: list[HeaderName] = []
    """Request headers that choose the cache, as a cache key does."""
    scope_headers: list[HeaderName] = []
    """Reply headers that say which cache served."""
    account_headers: list[HeaderName] = []
    """The same for the account. Where a reply has one, a change of credential does not matter."""
    model_headers: list[HeaderName] = []
    """Reply headers that name the model behind an alias."""
    assumed: bool = True
    """The minimum is a guess."""
    learns: bool = True
    """The server's replies may overrule the listed scheme, minimum and block size."""
    advice: dict[str, str] = {}
    """The provider's own terms for the fixes."""


class Config(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_nested_delimiter="__", env_ignore_empty=True, extra="forbid", frozen=True
    )

    listen: Address = "127.0.0.1:8788"
    admin_listen: Address = "127.0.0.1:8789"
    admin_token: SecretStr | None = None
    admin_hosts: list[str] = []
    ingest_listen: Address | None = None
    ingest_token: SecretStr | None = None
    upstream: BaseUrl | None = None
    upstreams: dict[Route, BaseUrl] = {}
    data_dir: UserPath | None = None
    log_format: Literal["console", "json"] = "console"
    record: UserPath | None = None
    excerpts: bool = True
    relay: Relay = Relay()
    limits: Limits = Limits()
    warnings: Warnings = Warnings()
    ballast: Ballast = Ballast()
    window: Window = Window()
    what_if: WhatIf = WhatIf()
    history: History = History()
    metrics: Metrics = Metrics()
    ingest: Ingest = Ingest()
    tags: dict[TagKey, TagValue] = Field(default={}, max_length=MAX_TAGS)
    """For each request that passes through the proxy."""
    accepted: list[Accepted] = []
    models: dict[str, Model] = {}
    """By model name or glob pattern."""
    cache_rules: list[CacheRule] = []

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """Only `load_config` reads the environment, so a Config built in code is exactly its arguments."""
        return (init_settings,)

    @property
    def accepted_reasons(self) -> dict[str, str]:
        """By the id of the finding."""
        return {entry.finding: entry.reason for entry in self.accepted}

    @property
    def routes(self) -> dict[str, str]:
        return BUILT_IN_UPSTREAMS | self.upstreams


def load_config(path: Path | None = None, **flags: object) -> Config:
    """Flags that are None were not given."""
    _refuse_misspelt_variables()
    try:
        environment = EnvSettingsSource(Config)()
    except SettingsError as error:
        raise UserError(f"bad CACHEWATCH_* variable: {error}; lists and tables are written as JSON") from None
    values = read_values(path) if path else {}
    for layer in (environment, {key: value for key, value in flags.items() if value is not None}):
        values = _merged(values, layer)
    try:
        return Config(**values)
    except ValidationError as error:
        problems = "".join(f"\n  {_describe(problem)}" for problem in error.errors())
        sources = f"{path}, flags" if path else "flags"
        raise UserError(f"bad configuration (from {sources} or CACHEWATCH_*):{problems}") from None


def _refuse_misspelt_variables() -> None:
    """Only near misses: Kubernetes sets CACHEWATCH_PORT and the like for a service of that name."""
    known = ["CONFIG", *(key.upper().replace(".", "__") for key in _keys(Config))]
    for variable in filter(lambda name: name.upper().startswith(PREFIX), os.environ):
        name = variable.upper().removeprefix(PREFIX)
        if name.partition("__")[0] in known or name in _COMMON_NAMES:
            continue
        # A key may also have lost its group, as in CACHEWATCH_WEBHOOK_URL.
        grouped = [key for key in known if key.endswith(f"__{name}")]
        if close := grouped or difflib.get_close_matches(name, known, n=1, cutoff=_NEAR_MISS_SIMILARITY):
            raise UserError(f"{variable} is not a setting; did you mean {PREFIX}{close[0]}?")


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if nested else value
    return merged


def _keys(annotation: Any, prefix: str = "") -> list[str]:
    """The dotted keys of a group and of the groups in it, also of those inside a list or a table."""
    keys = []
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            keys.append(prefix + name)
            keys += _keys(field.annotation, f"{prefix}{name}.")
    else:
        for argument in get_args(annotation):
            keys += _keys(argument, prefix)
    return keys


def _describe(problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(key.lower(), _keys(Config), n=1)
        return f"{key}: unknown key" + (f"; did you mean {close[0]}?" if close else "")
    message = problem["msg"].removeprefix("Value error, ")
    value = problem["input"]
    if _may_be_secret(key, value):
        return f"{key}: {message}"
    return f"{key}: {message} (got {value!r:.80})"


def _may_be_secret(key: str, value: object) -> bool:
    if key.endswith(_SECRET_KEYS) or isinstance(value, dict | list):
        return True
    # A URL can hold a login or a key.
    return isinstance(value, str) and ("@" in value or "?" in value)

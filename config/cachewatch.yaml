# Every setting, at its default. Use it with `cachewatch serve --config cachewatch.yaml`.
# Flags override CACHEWATCH_* variables, which override this file. In a variable, two underscores
# step into a group, as in CACHEWATCH_WARNINGS__ZERO_READS=5. Commented-out keys are examples.

# Where agents connect. It has no login of its own, so keep it on a network that you trust.
listen: 127.0.0.1:8788
# Where /metrics, /healthz, the web page and /api/v1/ are served.
admin_listen: 127.0.0.1:8789
# Off loopback, the page and the API need this token. Without one, it is generated at start.
#admin_token: change-me
# Host names, other than localhost, under which the page may be opened.
admin_hosts: []
# Where `serve` receives OTLP/HTTP and LiteLLM's logging callback. Off by default.
#ingest_listen: 127.0.0.1:4318
# Exporters must send this as a bearer token. Off loopback it is required.
#ingest_token: change-me-too

# Send every path to one server. Without this, the first path segment names the upstream.
#upstream: http://127.0.0.1:8080
# Routes in addition to /anthropic, /openai, /gemini and /openrouter.
#upstreams:
#  deepseek: https://api.deepseek.com

# The folder of the history. By default, the platform's data folder.
#data_dir: ~/cachewatch
# Either console or json.
log_format: console
# Append every call to a model to this file, prompts included. A name that ends in .gz is compressed.
#record: traffic.jsonl.gz
# Show a few words before and after a change. They are held in memory only.
excerpts: true

relay:
  connect_timeout_s: 10
  # Longest silence from the upstream. There is none by default, because a model can think for an hour.
  #read_timeout_s: 3600
  # How long SIGTERM waits for open streams.
  shutdown_grace_s: 600
  # Certificates to trust in addition to the system's.
  #ca_bundle: /etc/ssl/company.pem

# What happens past each limit is in docs/limits.md.
limits:
  # A larger body is forwarded, but not audited.
  body_bytes: 64MiB
  # Copies of open requests, and exchanges that wait for their audit.
  queue_bytes: 128MiB
  # The conversations in use, and recent text. The rest are read back from the data folder.
  memory_bytes: 64MiB
  audit_timeout_s: 60
  # Distinct values of a metric label.
  label_values: 50

warnings:
  # Cacheable requests in a row that read nothing, before cache_read_zero is logged.
  zero_reads: 3
  # Also post each warning here, in Slack's format.
  #webhook_url: https://hooks.example.com/cachewatch
  webhook_per_hour: 12

ballast:
  duplicate_min_tokens: 50
  # A tool result is stale when it is this large and this many model turns old.
  stale_min_tokens: 2000
  stale_after_rounds: 10
  stale_media_after_rounds: 3
  markup_min_tokens: 200
  # Polling is this many rounds in a row that repeat a call and add no more than this many tokens.
  polling_rounds: 3
  polling_max_new_tokens: 200

# Shares of the context window from which it is yellow and red.
window:
  near: 0.7
  full: 0.9

# The remedies that are replayed.
what_if:
  runs_per_month: 1000
  cap_output_tokens: 2000
  rolling_rounds: 10
  compact_at_tokens: 100000
  summary_tokens: 2000
  clear_at_tokens: 50000
  clear_keep_results: 3
  # How long pings keep the cache warm in one pause.
  ping_for_s: 3600

history:
  enabled: true
  max_age_days: 30
  max_bytes: 1GiB
  # Also store the request's `user` field, so that the page can search by it. It may name a person.
  store_user: false
  # One history for several replicas, in PostgreSQL. Prefer the variable CACHEWATCH_HISTORY__URL for a password.
  #url: postgresql://cachewatch:PASSWORD@db.example.com/cachewatch
  # The key of the stored digests, as 64 hex digits. Without it, one is made and kept beside what it protects.
  #digest_key: 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef

ingest:
  # How long a call waits for further spans and events about it. Keep it above your exporters' interval.
  hold_s: 10
  # The largest post, also once it is decompressed.
  body_bytes: 20MiB
  # For the calls that wait, and as much again for posts that wait to be decoded. Past it, a post gets 429.
  memory_bytes: 128MiB
  # The keys of an emitter's metadata that become tags.
  tags: [team, project, environment, release, version]

metrics:
  # Up to four keys of tags that become labels, such as [release, team].
  tags: []

# Tags for every request that passes through this proxy. A request's own header wins.
#tags:
#  release: v2

# Findings whose cost is known. They stay in the totals, but raise no warning or alert and fail no gate.
#accepted:
#  - {finding: "3f2a9c1b7d04", reason: "The handoff changes the tools, and we want it."}

# Prices and rules by model name or pattern. They win over the built-in data, and each part is optional.
# Prices are USD per million tokens. A read or write price that is left out is the input price.
# The caching scheme is explicit, boundary, implicit or none; see docs/cache-rules.md.
#models:
#  "house-model-*":
#    price:
#      input: 3
#      output: 15
#      cache_read: 0.3
#      cache_write: 3.75
#      cache_write_long: 6
#      above:
#        200000: {input: 6, output: 22.5, cache_read: 0.6, cache_write: 7.5}
#    context_window: 200000
#    caching: explicit
#    cache_min_tokens: 1024
#    cache_lifetime_s: 300

# Cache rules by model, host, path, API or provider, each a regular expression. Every entry that matches applies,
# over the built-in rules and over what was learnt. The fields are in docs/cache-rules.md.
#cache_rules:
#  - host: ^llm\.example\.com$
#    model: qwen
#    caching: implicit
#    min_tokens: 256
#    block_tokens: 256
#    lifetime_s: 600

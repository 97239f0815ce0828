# What is known of each provider's prompt cache. docs/cache-rules.md explains the fields.
#
# Every entry whose conditions match a request applies, from top to bottom, and a later field replaces an earlier one.
# So the order is: assumptions, wire formats, models, hosts. The conditions are regular expressions.

# ---- Assumptions. A server's replies can overrule these.

- source: assumed
  checked: 2026-12-25
  caching: implicit
  min_tokens: 1024
  block_tokens: 128
  # A gateway names the model behind an alias, and the deployment that it chose.
  model_headers: [x-litellm-model-name]
  scope_headers: [x-litellm-model-id, llm_provider-anthropic-workspace-id]
  account_headers: [anthropic-workspace-id, anthropic-organization-id, openai-organization]
  advice:
    marker: '`"cache_control": {"type": "ephemeral"}`'
    mark: 'Put `"cache_control": {"type": "ephemeral"}` on the last system block and the newest block.'
    mark_head: 'Put `"cache_control": {"type": "ephemeral"}` on the last system block.'
    longer: 'Set `"ttl": "1h"` on the breakpoints.'
    defer: ""
    change_tools: ""
    change_effort: ""
    bound_thinking: ""
    report_cache: ""
    report_usage: ""
    restrict: To stop calls, say so in the newest message.
    keep_thinking: If the provider drops it at each user turn, use a model or a setting that keeps it.
    ignored_markers: Use an endpoint that honours them.
    enable: Switch prefix caching on at the server.
    billing_line: "Set CLAUDE_CODE_ATTRIBUTION_HEADER=0: only Anthropic's own API ignores this line."
    unexplained: >-
      Check that the server has prefix caching on, room for every session, and a chat template that renders old turns
      the same each time.

- marked: true
  source: assumed
  checked: 2026-12-25
  caching: explicit
  block_tokens: 1
  look_back: 20
  lifetime_s: 300
  long_lifetime_s: 3600
  long_write_factor: 2

# ---- Wire formats

- api: openai
  source: users' start-up scripts for vLLM and SGLang; not verified
  checked: 2026-12-25
  advice:
    report_cache: vLLM reports it with `--enable-prompt-tokens-details`, and SGLang with `--enable-cache-report`.

- api: openai-chat
  source: the types of openai 3.76.1
  checked: 2026-12-25
  advice:
    report_usage: 'A stream has usage only with `"stream_options": {"include_usage": true}`.'

- api: anthropic
  model: 'claude-(?!3|[a-z]+-4(?![.-][5-9]\b))'
  source: platform.claude.com/docs/en/agents-and-tools/tool-use/tool-use-with-prompt-caching
  checked: 2026-12-25
  advice:
    defer: Mark rarely used tools `defer_loading`.

- api: bedrock-converse
  source: docs.aws.amazon.com/bedrock/latest/userguide/prompt-caching.html
  checked: 2026-12-25
  advice: &cache-points
    marker: a `cachePoint`
    mark: >-
      Put `{"cachePoint": {"type": "default"}}` after the system prompt and after the last message's content.
    mark_head: 'Put `{"cachePoint": {"type": "default"}}` after the system prompt.'

# The name of an application's profile hides its model. The models that cache on Bedrock need markers.
- path: application-inference-profile|provisioned-model
  source: docs.aws.amazon.com/bedrock/latest/userguide/prompt-caching.html
  checked: 2026-12-25
  caching: explicit
  block_tokens: 1
  lifetime_s: 300
  advice: &sporadic
    unexplained: Providers miss now and then. If it persists, look for a gateway that rewrites or spreads requests.

# ---- Claude. Resellers write claude-opus-4-5 as claude-opus-4.5 or claude-4.5-opus.

- model: claude
  source: &claude platform.claude.com/docs/en/build-with-claude/prompt-caching
  checked: 2026-12-25
  assumed: false
  caching: explicit
  min_tokens: 1024
  block_tokens: 1
  look_back: 20
  lifetime_s: 300
  long_lifetime_s: 3600
  long_write_factor: 2
  drops_thinking: after_tool_loop
  parameters:
    speed: system
    images: messages
    tool_choice: messages
    parallel_tool_calls: messages
    thinking: messages
    reasoning: messages
    reasoning_effort: messages
    response_format: messages
    output_config.effort: messages
    output_config.format: messages
    outputConfig: messages
    toolConfig.toolChoice: messages
    additionalModelRequestFields.thinking: messages
    additionalModelRequestFields.output_config: messages
  defaults:
    output_config.effort: high
  advice: *sporadic

- {model: 'claude-(v2|2|instant|3-sonnet)', source: *claude, checked: 2026-12-25, caching: none}

- model: 'claude-(haiku-3|3([.-]5)?-haiku)|mythos-preview'
  source: *claude
  checked: 2026-12-25
  min_tokens: 2048

- model: 'claude-((opus|haiku)-4[.-][56](?!\d)|4[.-][56]-(opus|haiku))'
  source: *claude
  checked: 2026-12-25
  min_tokens: 4096

- {model: 'claude-(opus-4[.-]7(?!\d)|4[.-]7-opus)', source: *claude, checked: 2026-12-25, min_tokens: 2048}

- model: 'claude-((opus|sonnet|haiku|fable|mythos)-[5-9](?!\d)|[5-9]([.-]\d)?-[a-z])'
  source: *claude
  checked: 2026-12-25
  min_tokens: 512
  drops_thinking: never

- {model: 'claude-(sonnet-5(?![.-]\d\d?\b)|5-sonnet)', source: *claude, checked: 2026-12-25, min_tokens: 1024}

- model: 'claude-((opus-4[.-][5-9]|sonnet-4[.-]6)(?!\d)|4[.-][5-9]-opus|4[.-]6-sonnet)|mythos-preview'
  source: *claude
  checked: 2026-12-25
  drops_thinking: never

# Version 5.6 is assumed to keep the default of 5.5.
- model: 'claude-((opus|haiku)-5[.-][56](?!\d)|5[.-][56]-(opus|haiku))'
  source: platform.claude.com/docs/en/build-with-claude/effort
  checked: 2026-12-25
  defaults:
    output_config.effort: medium

# These models take a system message within the history, which can change tools and effort and keep the prefix.
- model: &mid-conversation 'claude-(opus-(4[.-][89]|[5-9])|(fable|mythos)-[5-9]|(sonnet|haiku)-(5[.-][5-9]|[6-9]))(?!\d)'
  api: ^anthropic$
  source: platform.claude.com/docs/en/build-with-claude/prompt-caching; the types of anthropic 2.25.0
  checked: 2026-12-25
  advice:
    change_tools: >-
      To change what is on offer, append a system message with a `tool_addition` or `tool_removal` block
      (beta mid-conversation-tool-changes-2026-07-01).
    change_effort: >-
      To change it per message, append a system message with its own `output_config.effort`
      (beta mid-conversation-output-config-2026-07-01).

- model: *mid-conversation
  api: bedrock-converse
  source: the bedrock-runtime service model of botocore 1.45.8
  checked: 2026-12-25
  advice:
    change_tools: To change what is on offer, append a system message with a `toolAddition` or `toolRemoval` block.

- model: 'claude-(fable-(5[.-][1-9]|[6-9])|(opus|sonnet)-(5[.-][5-9]|[6-9]))(?!\d)'
  source: platform.claude.com/docs/en/build-with-claude/preserved-thinking; the types of anthropic 2.25.0
  checked: 2026-12-25
  advice:
    bound_thinking: >-
      This model binds thinking to the history before it, and can answer such an edit with a 400. So let the provider
      do it, with `context_management`, or set `thinking.block_binding.prefix_mismatch_behavior` to "drop_block"
      (beta thinking-binding-controls-2026-08-01).

# ---- GPT

- model: 'gpt-(?!oss)|codex|\bo[134]\b'
  source: &openai developers.openai.com/api/docs/guides/prompt-caching
  checked: 2026-12-25
  assumed: false
  caching: implicit
  min_tokens: 1024
  block_tokens: 128
  look_back: null
  lifetime_s: 1800
  long_lifetime_s: null
  long_write_factor: 1
  drops_thinking: at_user_message
  parameters:
    parallel_tool_calls: tools
    service_tier: tools
    response_format: tools
    reasoning_effort: tools
    verbosity: tools
    text.format: tools
    text.verbosity: tools
    reasoning.effort: tools
    image.context_compression: messages
  advice:
    marker: '`"prompt_cache_breakpoint": {"mode": "explicit"}`'
    mark: 'Set `"prompt_cache_options": {"mode": "implicit"}`, which marks the newest message.'
    mark_head: >-
      Put `"prompt_cache_breakpoint": {"mode": "explicit"}` on the last part of the system or developer message.
      `instructions` cannot carry it.
    keep_thinking: This model drops it at each user message, unless `reasoning.context` is `all_turns`.
    no_key: &no-key This cache is best effort. A `prompt_cache_key` per conversation keeps requests on one machine.
    <<: *sporadic

- {model: 'gpt-(3|4($|-))', source: *openai, checked: 2026-12-25, caching: none}

# The standard lifetime is that of "24h". A request gets less only by asking for "in_memory".
- model: 'gpt-(5(?!\.[6-9])|4\.1)'
  source: *openai
  checked: 2026-12-25
  long_lifetime_s: 1800
  advice:
    longer: 'Set `"prompt_cache_retention": "24h"`, unless your data retention policy forbids it.'

- {model: 'gpt-5\.5', source: *openai, checked: 2026-12-25, margin_tokens: 2432}

- model: &new-gpt 'gpt-(5\.[6-9]|[6-9])'
  source: *openai
  checked: 2026-12-25
  caching: boundary
  block_tokens: 1
  # These two undo the entries above, for a model whose predecessor is of the earlier kind.
  margin_tokens: 512
  long_lifetime_s: null
  drops_thinking: never
  advice:
    no_key: ""

- model: *new-gpt
  api: openai-responses
  source: *openai
  checked: 2026-12-25
  long_lifetime_s: 43200
  long_write_factor: 2.5
  advice:
    longer: 'Set `"prompt_cache_options": {"ttl": "12h"}`.'

- model: 'gpt-[6-9](?!.*-pro)'
  api: openai-responses
  source: the types of openai 3.76.1; openrouter.ai/docs (GPT-6 Astra migration guide)
  checked: 2026-12-25
  advice:
    change_tools: To change what is on offer, append a `configuration_update` item with `tools`.
    change_effort: To change it, append a `configuration_update` item with `reasoning.effort`.

# Other hosts that speak OpenAI's formats may reject this.
- model: 'gpt-(?!oss)|codex|\bo[134]\b'
  host: ^api\.openai\.com$|\.azure\.com$
  source: *openai
  checked: 2026-12-25
  advice:
    defer: Offer a subset with `allowed_tools`.
    restrict: Narrow the choice with `allowed_tools`.

# ---- Gemini. Google publishes neither a block size nor a lifetime.

- model: gemini
  source: &gemini ai.google.dev/gemini-api/docs/caching
  checked: 2026-12-25
  assumed: false
  caching: implicit
  min_tokens: 4096
  block_tokens: 128
  # Recorded reads stop up to about 1,024 tokens short, on no exact grid.
  margin_tokens: 1408
  look_back: null
  lifetime_s: null
  long_lifetime_s: null
  long_write_factor: 1
  parameters:
    cachedContent: tools
  advice:
    mark: "For Gemini, send no markers: its implicit cache follows the history."
    mark_head: "For Gemini, send no markers: its implicit cache finds the shared text."
    enable: Remove `cacheControl` from the request.
    <<: *sporadic

- {model: 'gemini-2\.5', source: *gemini, checked: 2026-12-25, min_tokens: 2048}

- {model: 'gemini-(1|2\.0)|gemma', source: *gemini, checked: 2026-12-25, caching: none}

- model: &gemini-3-pro 'gemini-3(\.\d+)?-pro'
  source: &measured measured on recorded agent runs (docs/accuracy.md)
  checked: 2026-12-25
  min_tokens: 2048
  block_tokens: 4096
  margin_tokens: 512

# Vertex, directly or as OpenRouter names it.
- {model: *gemini-3-pro, host: aiplatform\.googleapis\.com$, source: *measured, checked: 2026-12-25, block_tokens: 2048}
- {model: *gemini-3-pro, provider: ^google$, source: *measured, checked: 2026-12-25, block_tokens: 2048}

# A gateway turns markers into an explicit Gemini cache, which ends at the marker.
- model: 'gemini-(?!1|2\.0)'
  marked: true
  source: openrouter.ai/docs (prompt caching)
  checked: 2026-12-25
  caching: explicit
  block_tokens: 1

# ---- Other models

- model: '\bnova-'
  source: docs.aws.amazon.com/bedrock/latest/userguide/prompt-caching.html
  checked: 2026-12-25
  caching: explicit
  block_tokens: 1
  lifetime_s: 300
  long_lifetime_s: null
  advice:
    <<: [*cache-points, *sporadic]

# These cache by themselves, also when a client sends markers.
- model: 'glm|grok|stral|deepseek|gpt-oss'
  source: api-docs.deepseek.com/guides/kv_cache; docs.x.ai; docs.mistral.ai; GLM as measured
  checked: 2026-12-25
  caching: implicit
  block_tokens: 128
  look_back: null
  lifetime_s: null
  long_lifetime_s: null
  long_write_factor: 1

- model: grok|stral
  source: docs.x.ai/developers/advanced-api-usage/prompt-caching; docs.mistral.ai
  checked: 2026-12-25
  routing_headers: [x-grok-conv-id]
  advice:
    no_key: *no-key

# ---- Hosts

- host: ^api\.anthropic\.com$
  source: *claude
  checked: 2026-12-25
  learns: false
  joins_tool_runs: true
  strips_billing_line: true

- host: ^api\.anthropic\.com$
  path: /chat/completions
  source: platform.claude.com/docs/en/api/openai-sdk
  checked: 2026-12-25
  ignores_markers: true
  advice:
    ignored_markers: Send the requests to /v1/messages, with markers. The OpenAI-compatible endpoint never caches.

- {host: ^api\.openai\.com$, source: *openai, checked: 2026-12-25, learns: false}

# Codex's backend reads n x 1,024 - 256 tokens, and routes by the session.
- host: ^chatgpt\.com$
  source: *measured
  checked: 2026-12-25
  learns: false
  routing_headers: [session-id, session_id]
  advice:
    no_key: ""

- host: ^chatgpt\.com$
  model: *new-gpt
  source: *measured
  checked: 2026-12-25
  caching: implicit
  block_tokens: 1024
  long_lifetime_s: null

# Nobody can check the settings of a hosted server.
- host: (^|\.)(z\.ai|bigmodel\.cn|deepseek\.com|x\.ai|mistral\.ai|moonshot\.(ai|cn)|openrouter\.ai|groq\.com)$
  source: assumed
  checked: 2026-12-25
  advice:
    report_cache: ""
    <<: *sporadic

- host: (^|\.)(z\.ai|bigmodel\.cn)$
  api: openai-chat
  source: users' reports; not verified
  checked: 2026-12-25
  drops_thinking: at_user_message
  keeps_thinking_if:
    thinking.clear_thinking: false
  advice:
    keep_thinking: This host clears it at each user message, unless `thinking.clear_thinking` is false.

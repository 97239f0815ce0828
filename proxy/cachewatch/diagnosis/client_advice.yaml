# Each client's own settings, for the text of fixes. docs/fixes.md says how they are used.
#
# `advice` has the keys of the advice in cache/rules.yaml, which is the wire form and the fallback. A setting replaces a
# wire form only if `instead_of` is found in it, so a client is never told to ask for what its host or model lacks.
# `keep_results` alone has no wire form: it stops a program from clearing old results.
# `api` and `instead_of` are regular expressions. The first piece of code in a text is the setting, ready to paste.

# ---- Programs. Their users can change settings, but not prompts, histories or markers.

programs:
  claude-code: {name: Claude Code, instructions: CLAUDE.md}
  codex: {name: Codex, instructions: AGENTS.md}
  gemini-cli: {name: Gemini CLI, instructions: GEMINI.md}
  opencode: {name: OpenCode, instructions: AGENTS.md}

settings:
  - client: claude-code
    instead_of: cache_control|cachePoint|"1h"
    source: requests of Claude Code 2.1.358
    checked: 2026-12-25
    advice:
      mark: If `DISABLE_PROMPT_CACHING` is set, unset it.
      longer: 'Set `CLAUDE_CODE_PROMPT_CACHE_TTL=1h`, or `"promptCacheTtl": "1h"` in the settings.'

  - client: opencode
    api: ^anthropic$
    instead_of: '"1h"'
    source: &opencode requests of OpenCode 1.19.5
    checked: 2026-12-25
    advice:
      longer: >-
        Set `"cacheControl": {"type": "ephemeral", "ttl": "1h"}` under provider.ID.models.MODEL.options in opencode.json.

  - client: opencode
    instead_of: prompt_cache_retention
    source: *opencode
    checked: 2026-12-25
    advice:
      longer: 'Set `"promptCacheRetention": "24h"` under provider.ID.models.MODEL.options in opencode.json.'

  - client: opencode
    instead_of: ""
    source: *opencode
    checked: 2026-12-29
    advice:
      keep_results: 'Set `"compaction": {"prune": false}` in opencode.json.'

  # ---- Libraries

  - client: anthropic-sdk
    api: ^anthropic$
    instead_of: cache_control|"1h"
    source: requests of anthropic 2.25.0
    checked: 2026-12-25
    advice:
      mark: >-
        Pass `cache_control={"type": "ephemeral"},
        system=[{"type": "text", "text": system_prompt, "cache_control": {"type": "ephemeral"}}]` to messages.create.
      mark_head: >-
        Pass `system=[{"type": "text", "text": system_prompt, "cache_control": {"type": "ephemeral"}}]`
        to messages.create.
      longer: 'Use `{"type": "ephemeral", "ttl": "1h"}` for every cache_control.'

  # LangChain's ChatOpenAI and LiteLLM send the openai SDK's User-Agent, so these name them too.
  - client: openai-sdk
    instead_of: prompt_cache_options.+implicit
    source: &openai requests and types of openai 3.76.1
    checked: 2026-12-25
    advice:
      mark: 'Pass `prompt_cache_options={"mode": "implicit"}` to create.'

  - client: openai-sdk
    api: ^openai-chat$
    instead_of: prompt_cache_breakpoint
    source: *openai
    checked: 2026-12-25
    advice:
      mark_head: >-
        Make the system or developer message's content
        `[{"type": "text", "text": system_prompt, "prompt_cache_breakpoint": {"mode": "explicit"}}]`.

  - client: openai-sdk
    instead_of: '"12h"'
    source: *openai
    checked: 2026-12-25
    advice:
      longer: 'Pass `prompt_cache_options={"ttl": "12h"}` to responses.create.'

  - client: openai-sdk
    instead_of: prompt_cache_retention|prompt_cache_key|include_usage
    source: requests of openai 3.76.1, LangChain 1.7.1 and LiteLLM 1.108.22
    checked: 2026-12-25
    advice:
      longer: >-
        Pass `prompt_cache_retention="24h"` to create. With LangChain it goes in model_kwargs, and with LiteLLM in
        extra_body.
      no_key: >-
        This cache is best effort. Pass `prompt_cache_key=conversation_id` to create, to keep a conversation on one
        machine. With LangChain it goes in model_kwargs.
      report_usage: >-
        A stream has usage only with `stream_options={"include_usage": True}`, or with LangChain `stream_usage=True`.

  - client: langchain
    api: ^anthropic$
    instead_of: cache_control|"1h"
    source: requests of LangChain 1.7.1
    checked: 2026-12-25
    advice:
      mark: >-
        Pass `middleware=[AnthropicPromptCachingMiddleware()]` to create_agent, after
        `from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware`.
        Without an agent, pass `cache_control={"type": "ephemeral"}` to invoke.
      mark_head: >-
        Pass `system_prompt=SystemMessage([{"type": "text", "text": system_prompt,
        "cache_control": {"type": "ephemeral"}}])` to create_agent, after
        `from langchain_core.messages import SystemMessage`. Without an agent, put that message first.
      longer: >-
        Use `AnthropicPromptCachingMiddleware(ttl="1h")`, and add `"ttl": "1h"` to any cache_control of your own.

  - client: pydantic-ai
    api: ^anthropic$
    instead_of: cache_control|"1h"
    source: &pydantic requests and source of pydantic-ai 2.82.0
    checked: 2026-12-25
    advice:
      marker: >-
        a marker (in a user prompt, a `CachePoint()` after the part; in instructions, the model setting
        `anthropic_cache_instructions`, with what varies returned by a function)
      mark: 'Pass `model_settings={"cache": True}` to the Agent, and remove any anthropic_cache setting.'
      mark_head: >-
        Pass `model_settings={"anthropic_cache_instructions": True}` to the Agent.
        It does not mark instructions that come from a function.
      longer: 'Pass `model_settings={"cache": "1h"}` to the Agent, and remove any anthropic_cache setting.'

  - client: pydantic-ai
    instead_of: prompt_cache_retention|prompt_cache_key
    source: *pydantic
    checked: 2026-12-25
    advice:
      longer: 'Pass `model_settings={"openai_prompt_cache_retention": "24h"}` to the Agent.'
      no_key: >-
        This cache is best effort. Pass `model_settings={"openai_prompt_cache_key": conversation_id}` to keep a
        conversation on one machine.

  - client: openai-agents
    instead_of: prompt_cache_retention|prompt_cache_key|include_usage
    source: requests of openai-agents 0.28.0
    checked: 2026-12-25
    advice:
      longer: Give the Agent `ModelSettings(prompt_cache_retention="24h")`.
      no_key: >-
        This cache is best effort. Give the Agent `ModelSettings(extra_args={"prompt_cache_key": conversation_id})` to
        keep a conversation on one machine. The library sends no key of its own behind a base URL, this proxy's included.
      report_usage: A stream has usage only with `ModelSettings(include_usage=True)`.

  - client: litellm
    api: ^anthropic$
    instead_of: cache_control|"1h"
    source: requests of LiteLLM 1.108.22 and 1.114.2
    checked: 2026-12-25
    advice:
      mark: >-
        Pass `cache_control_injection_points=[{"location": "message", "role": "system"},
        {"location": "message", "index": -1}]` to completion.
      mark_head: 'Pass `cache_control_injection_points=[{"location": "message", "role": "system"}]` to completion.'
      longer: >-
        Add `"control": {"type": "ephemeral", "ttl": "1h"}` to each of the cache_control_injection_points.
        With enable_anthropic_prompt_caching, set `litellm.anthropic_prompt_caching_ttl = "1h"`.

  - client: vercel-ai
    api: ^anthropic$
    instead_of: cache_control|"1h"
    source: &vercel requests of the AI SDK 7.1.5
    checked: 2026-12-25
    advice:
      marker: "`providerOptions: {anthropic: {cacheControl: {type: 'ephemeral'}}}`"
      mark: "Add `providerOptions: {anthropic: {cacheControl: {type: 'ephemeral'}}}` to the call and the system message."
      mark_head: "Add `providerOptions: {anthropic: {cacheControl: {type: 'ephemeral'}}}` to the system message."
      longer: "Add `ttl: '1h'` to every cacheControl."

  - client: vercel-ai
    instead_of: prompt_cache_retention|prompt_cache_key
    source: *vercel
    checked: 2026-12-25
    advice:
      longer: "Add `providerOptions: {openai: {promptCacheRetention: '24h'}}` to the call."
      no_key: >-
        This cache is best effort. Add `providerOptions: {openai: {promptCacheKey: conversationId}}` to keep a
        conversation on one machine.

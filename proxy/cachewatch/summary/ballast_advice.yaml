# What to do about each kind of candidate. docs/ballast.md says how these are chosen.
#
# Editing what was already sent breaks the cache, so each fix acts on new content or on the next conversation.
# The texts are Jinja templates. `fix` is for whoever writes the agent, and `for_program` for the user of a finished one.

kinds:
  unused_tools:
    title: Tools defined but not called
    fix: Leave them out of `tools`.

  duplicates:
    title: The same content twice in one prompt
    fix: >-
      Answer a repeated read with a short “unchanged” note, and inject rules once.
      Leave the copies already sent as they are: editing them breaks the cache.
    for_program: Say in {{ instructions }} that a file that has not changed need not be read again.

  superseded:
    title: Results that a later, identical call replaced
    fix: Return only what changed since the last call. {{ clearing }}
    for_program: Start a new session for a new task, and ask in {{ instructions }} for quiet test and build commands.

  stale_results:
    title: Large outputs carried for many rounds
    fix: Cap or summarise an output before it first enters the history, or hand the job to a subagent. {{ clearing }}
    for_program: >-
      Start a new session for a new task, and ask in {{ instructions }} for long outputs to be filtered before they
      are read.

  markup:
    title: Raw HTML or base64 sent as text
    fix: Unless the markup is the point, extract the text before it is first sent. Send images as image blocks.
    for_program: Ask in {{ instructions }} for pages to be fetched as text, and for encoded data to go to files.

  stale_media:
    title: Old images and documents sent again
    fix: Scale media down before it is first sent. {{ clearing }}
    for_program: Crop or scale images before you attach them, and start a new session for a new task.

  repeated_payload:
    title: A result holds its payload twice
    fix: Send one copy. Of an MCP result, pass on either `content` or `structuredContent`, not both.
    for_program: Have the tool return one copy. An MCP server can leave out `structuredContent`.

  serialization:
    title: Results inflated by their serialization
    fix: >-
      Serialize a result once, with no indentation and no escapes. In Python that is
      `json.dumps(value, ensure_ascii=False, separators=(",", ":"))`, and text needs no JSON at all.
    for_program: Ask in {{ instructions }} for compact JSON, as `jq -c` writes it, or have the tool return that.

  resent_history:
    title: The history is sent although the server holds it
    fix: >-
      {% set id = {"anthropic": "thread.previous_message_id", "gemini-interactions": "previous_interaction_id"} %}
      With `{{ id.get(api, "previous_response_id") }}`{{ " or `conversation`" if api not in id }}, send only what came
      after the last reply. Or send the whole history, and leave the id out.

  polling:
    title: "Polling: rounds that add almost nothing and resend everything"
    fix: Wait inside the tool until the job ends, or poll less often but within the cache's lifetime.
    for_program: Ask in {{ instructions }} for one command that waits until a job ends, in place of repeated checks.

  heartbeats:
    title: "Idle heartbeats: the same message, the same answer, and the whole prompt"
    fix: >-
      Check in code whether there is work before you call the model, or send the heartbeat in a short conversation
      of its own.
    for_program: Run the recurring prompt less often, or in a session of its own.

  large_inserts:
    title: Large instructions in every request
    fix: Keep what every task needs, and move the rest to files that the agent reads when it has to. Remove unused skills.

clearing: >-
  Clearing old ones breaks the cache, so it pays only in rare, large batches, if at all.

# A client's own way to leave tools out. `tools` are its own, `servers` are the MCP servers of which nothing was called,
# and `picked` has the uncalled tools of the other servers. `names` has all three kinds as the request spells them.
# `keep` matches tools that are never named: the agent cannot work without them, or costs more, or has no such setting.
unused_tools:
  claude-code:
    source: requests of Claude Code 2.1.358
    checked: 2026-12-26
    keep: Bash|PowerShell|Read|Edit|Write|Glob|Grep|ToolSearch|DeferredToolPlaceholder
    fix: >-
      {% set entries = tools + servers | map("prefixed", "mcp__") | list + picked_names %}
      Start Claude Code with `--disallowedTools {{ entries | join(",") }}`, or list them under permissions.deny.

  codex:
    source: requests of Codex 0.177.3
    checked: 2026-12-26
    keep: (?!mcp__).*
    fix: >-
      In config.toml, set
      {% for server in servers %}`mcp_servers.{{ server }}.enabled = false`{{ " and" if picked or not loop.last }} {% endfor %}
      {% for server, its_tools in picked.items() %}`mcp_servers.{{ server }}.disabled_tools = {{ its_tools | tojson }}`
      {{ "and" if not loop.last }} {% endfor %}for Codex.

  gemini-cli:
    source: requests of Gemini CLI 0.72.0
    checked: 2026-12-26
    keep: run_shell_command|read_file|write_file|replace|glob|grep_search|list_directory
    fix: >-
      In settings.json, set
      {% if tools or picked %}`"tools": {"exclude": {{ (tools + picked_names) | tojson }}}`{{ " and" if servers }}{% endif %}
      {% if servers %}`"mcp": {"excluded": {{ servers | tojson }}}`{% endif %} for Gemini CLI.

  opencode:
    source: requests of OpenCode 1.19.5
    checked: 2026-12-26
    keep: bash|read|edit|write|apply_patch|glob|grep|invalid
    fix: >-
      In opencode.json, set `"permission": {{ dict.fromkeys(names, "deny") | tojson }}`.

  pydantic-ai:
    source: requests of pydantic-ai 2.82.0
    checked: 2026-12-25
    keep: final_result.*
    fix: >-
      Leave them out of the Agent's tools, or use
      `toolset.filtered(lambda ctx, tool: tool.name not in {{ names | tojson }})`.

  openai-agents:
    source: source of openai-agents 0.28.0
    checked: 2026-12-25
    fix: >-
      Give {{ names | join(", ") }} `is_enabled=False`. For an MCP server's tools, use
      `create_static_tool_filter(blocked_tool_names=[...])`.

  langchain:
    source: requests of LangChain 1.7.1
    checked: 2026-12-25
    fix: Leave {{ names | join(", ") }} out of the `tools` of create_agent or bind_tools.

  litellm:
    source: source of LiteLLM 1.108.22
    checked: 2026-12-25
    fix: Leave {{ names | join(", ") }} out of `tools`, or list them in their MCP server's `disallowed_tools`.

  vercel-ai:
    source: requests of the AI SDK 7.1.5
    checked: 2026-12-25
    fix: Pass `activeTools` without {{ names | join(", ") }}.

# What genai-prices lacks. docs/prices.md says how it is used. URLs and aliases are regular expressions.
#
# A seller is known by its URL. genai-prices is asked first, so an entry here falls silent once that has the model.

# ---- Other URLs of a seller.
same_seller:
  source: the hosts of recorded traffic
  checked: 2026-12-25
  urls:
    //bedrock-mantle\.: &bedrock https://bedrock-runtime.us-east-1.amazonaws.com
    //api\.together\.ai: &together https://api.together.xyz

# ---- Gateways name the seller ahead of the model. None of these is also the publisher of an open model.
prefixes:
  source: &litellm model_prices_and_context_window_backup.json of litellm 1.114.2
  checked: 2026-12-25
  urls:
    azure: &azure https://example.openai.azure.com
    azure_ai: *azure
    bedrock: *bedrock
    bedrock_converse: *bedrock
    bedrock_mantle: https://bedrock-mantle.us-east-1.api.aws
    cerebras: https://api.cerebras.ai
    dashscope: https://dashscope-intl.aliyuncs.com
    fireworks_ai: https://api.fireworks.ai
    groq: https://api.groq.com
    mistral: https://api.mistral.ai
    moonshot: https://api.moonshot.ai
    openrouter: https://openrouter.ai
    together_ai: *together
    vertex_ai: https://aiplatform.googleapis.com

# ---- By the start of a name. Wherever these are served, they cost their maker's price.
# An open model on an unknown host could cost anything.
makers:
  source: assumed
  checked: 2026-12-25
  urls:
    ([a-z-]+\.)?(anthropic|amazon)\.: *bedrock
    claude-: https://api.anthropic.com
    gpt-(?!oss)|o\d\b|codex|chatgpt: https://api.openai.com
    gemini-: https://generativelanguage.googleapis.com
    grok-: https://api.x.ai
    deepseek-(chat|reasoner)$: https://api.deepseek.com

# ---- Context windows of models that genai-prices lists without one.
windows:
  source: *litellm
  checked: 2026-12-25
  tokens:
    gemini-2\.5-pro|gemini-3\.1-pro-preview: 1048576
    gpt-5-search-api|gpt-5\.6-cyber: 272000
    gpt-6(\.[12])?-(cyber|rosalind|(astra|sol)-(healthcare|law)): 922000

# ---- Changes to a listed price. All that match apply.
# One with `when` is left out where the list has a price of its own for that case.
adjustments:
  - source: &claude platform.claude.com/docs/en/about-claude/pricing
    checked: 2026-12-25
    when: {inference_geo: us}
    factor: 1.1

  - {source: *claude, checked: 2026-12-25, model: claude, when: {speed: fast}, factor: 2}

  # Bedrock's own entries already tell a regional profile from a global one.
  - source: *claude
    checked: 2026-12-25
    url: &any-bedrock //bedrock-(runtime|mantle)\.
    model: ^(?!global\.).*(claude-(?!instant|v2|[23]|(opus|sonnet)-4(-1)?(-\d{8}|$))|gpt-(?!oss))
    listed_by: //api\.(anthropic|openai)\.com
    factor: 1.1

  - {source: *litellm, checked: 2026-12-25, url: *any-bedrock, when: {service_tier: flex}, factor: 0.5}
  - {source: *litellm, checked: 2026-12-25, url: *any-bedrock, when: {service_tier: priority}, factor: 1.75}

  # Vertex AI, outside its global endpoint.
  - source: *litellm
    checked: 2026-12-25
    url: //((?!global-)[a-z0-9-]+-aiplatform|aiplatform\.[a-z]+\.rep)\.googleapis\.com
    model: claude-(?!3|(opus|sonnet)-4(-1)?([@-]\d{8}|$))|gemini-(3\.1-flash-(lite|image)|3\.[5-9]|[4-9])
    factor: 1.1

  - {source: *litellm, checked: 2026-12-25, model: gemini, when: {service_tier: priority}, factor: 1.8}
  - {source: *litellm, checked: 2026-12-25, model: 'gemini-(?!2\.5)', when: {service_tier: flex}, factor: 0.5}
  - source: *litellm
    checked: 2026-12-25
    model: gemini-2\.5
    when: {service_tier: flex}
    factor: 0.5
    spares_reads: true

  # Since December 2026 the Gemini API serves these with newer models, at their prices. Vertex AI does not.
  - source: the comments of genai-prices 0.4.0
    checked: 2026-12-25
    url: aiplatform\.
    model: gemini-2\.5-(pro|flash)
    frozen_on: 2026-11-30

# ---- Models. `usd` is per million tokens: input, output, read, write, and write with the longer lifetime.
# `above` has the prices of a whole request whose prompt is larger than the key.
# A name also covers its dated and `-latest` forms, and a dot in a version is the same as a dash.
lists:
  - url: &anthropic //api\.anthropic\.com
    source: the price table of Claude Code 2.1.358; the search fee is that of every other Claude model
    checked: 2026-12-25
    web_searches_kcount: 10
    models:
      claude-opus-5-6: {usd: [4, 20, 0.2, 5, 8], window: 1000000}
      claude-sonnet-5-6: {usd: [2, 10, 0.1, 2.5, 4], window: 1000000}

  - url: *anthropic
    source: *litellm
    checked: 2026-12-25
    web_searches_kcount: 10
    models:
      claude-mythos-5: {usd: [10, 50, 1, 12.5, 20], window: 1000000}
      claude-mythos-5-1: {usd: [10, 50, 0.25, 12.5, 20], window: 1000000}
      claude-mythos-preview: {usd: [10, 50, 1, 12.5, 20], window: 1000000}

  - url: //api\.x\.ai
    source: *litellm
    checked: 2026-12-25
    aliases:
      grok-4\.20-multi-agent.*: grok-4.20-multi-agent-0309
      grok-4\.20-.+: grok-4.20
    models:
      grok-build-latest: {usd: [2, 6, 0.3], window: 500000, above: {200000: [4, 12, 0.6]}}

  - url: //api\.mistral\.ai
    source: *litellm
    checked: 2026-12-25
    models:
      codestral-mamba-latest: {usd: [0.25, 0.25, 0.025], window: 256000}
      devstral-latest: {usd: [0.4, 2, 0.04], window: 256000}
      devstral-medium-latest: {usd: [0.4, 2, 0.04], window: 256000}
      glm-5-2: {usd: [1.4, 4.4, 0.14], window: 1048576}
      glm-5-latest: {usd: [1.4, 4.4, 0.14], window: 1048576}
      ministral-14b-latest: {usd: [0.2, 0.2, 0.02], window: 262144}
      ministral-3-14b-2512: {usd: [0.2, 0.2, 0.02], window: 262144}
      ministral-3-3b-2512: {usd: [0.1, 0.1, 0.01], window: 131072}
      ministral-3-8b-2512: {usd: [0.15, 0.15, 0.015], window: 262144}
      ministral-3b-latest: {usd: [0.1, 0.1, 0.01], window: 262144}
      mistral-code-agent-latest: {usd: [0.4, 2, 0.04], window: 256000}
      mistral-code-fim-latest: {usd: [0.3, 0.9, 0.03], window: 128000}
      mistral-code-latest: {usd: [0.3, 0.9, 0.03], window: 128000}
      mistral-large-3: {usd: [0.5, 1.5, 0.05], window: 262144}
      mistral-small: {usd: [0.1, 0.3, 0.01], window: 32000}
      mistral-vibe-cli-fast: {usd: [0.15, 0.6, 0.015], window: 262144}
      mistral-vibe-cli-latest: {usd: [1.5, 7.5, 0.15], window: 262144}
      mistral-vibe-cli-with-tools: {usd: [1.5, 7.5, 0.15], window: 262144}
      zai-glm-5: {usd: [1.4, 4.4, 0.14], window: 1048576}
      zai-glm-5-2: {usd: [1.4, 4.4, 0.14], window: 1048576}
      zai-glm-latest: {usd: [1.4, 4.4, 0.14], window: 1048576}

  # These are the prices of us-east-1. Other regions charge more for some open models.
  - url: *any-bedrock
    source: *litellm
    checked: 2026-12-25
    models:
      deepseek.v3-v1:0: {usd: [0.58, 1.68], window: 128000}
      deepseek.v3.1: {usd: [0.58, 1.68], window: 128000}
      deepseek.v3.2: {usd: [0.62, 1.85], window: 156000}
      global.openai.gpt-daybreak-blue-5.6-sol: {usd: [4, 20, 0.4, 5], window: 922000, above: {272000: [8, 30, 0.8, 10]}}
      global.openai.gpt-daybreak-blue-6-luna:
        usd: [0.1, 0.5, 0.01, 0.125]
        window: 922000
        above: {272000: [0.2, 0.75, 0.02, 0.25]}
      global.openai.gpt-daybreak-blue-6-sol: {usd: [2, 10, 0.2, 2.5], window: 922000, above: {272000: [4, 15, 0.4, 5]}}
      google.gemma-4-26b-a4b: {usd: [0.13, 0.4], window: 256000}
      google.gemma-4-31b: {usd: [0.14, 0.4], window: 256000}
      google.gemma-4-e2b: {usd: [0.04, 0.08], window: 128000}
      minimax.minimax-m2: {usd: [0.3, 1.2], window: 1000000}
      minimax.minimax-m2.1: {usd: [0.3, 1.2], window: 196000}
      minimax.minimax-m2.5: {usd: [0.3, 1.2], window: 196000}
      moonshot.kimi-k2-thinking: {usd: [0.6, 2.5], window: 256000}
      moonshotai.kimi-k2-thinking: {usd: [0.6, 2.5], window: 256000}
      moonshotai.kimi-k2.5: {usd: [0.6, 3], window: 256000}
      nvidia.nemotron-nano-12b-v2: {usd: [0.2, 0.6], window: 128000}
      openai.gpt-6-cyber: {usd: [22, 110, 2.2, 27.5], window: 922000, above: {272000: [44, 165, 4.4, 55]}}
      openai.gpt-daybreak-blue-5.6-sol:
        usd: [4.4, 22, 0.44, 5.5]
        window: 922000
        above: {272000: [8.8, 33, 0.88, 11]}
      openai.gpt-daybreak-blue-6-luna:
        usd: [0.11, 0.55, 0.011, 0.1375]
        window: 922000
        above: {272000: [0.22, 0.825, 0.022, 0.275]}
      openai.gpt-daybreak-blue-6-sol:
        usd: [2.2, 11, 0.22, 2.75]
        window: 922000
        above: {272000: [4.4, 16.5, 0.44, 5.5]}
      openai.gpt-oss-120b: {usd: [0.15, 0.6], window: 131072}
      openai.gpt-oss-20b: {usd: [0.07, 0.3], window: 131072}
      openai.gpt-oss-safeguard-120b: {usd: [0.15, 0.6], window: 131072}
      openai.gpt-oss-safeguard-20b: {usd: [0.07, 0.2], window: 131072}
      qwen.qwen3-235b-a22b-2507: {usd: [0.22, 0.88], window: 256000}
      qwen.qwen3-235b-a22b-2507-v1:0: {usd: [0.22, 0.88], window: 262144}
      qwen.qwen3-coder-next: {usd: [0.5, 1.2], window: 256000}
      qwen.qwen3-next-80b-a3b: {usd: [0.14, 1.2], window: 256000}
      qwen.qwen3-next-80b-a3b-instruct: {usd: [0.14, 1.2], window: 256000}
      writer.palmyra-vision-7b: {usd: [0.15, 0.6], window: 4096}
      zai.glm-4.7: {usd: [0.6, 2.2], window: 203000}
      zai.glm-4.7-flash: {usd: [0.07, 0.4], window: 203000}
      zai.glm-5: {usd: [1, 3.2], window: 200000}

  # These are the international prices. Alibaba Cloud has others for mainland China.
  - url: //dashscope-(intl|us)\.aliyuncs\.com
    source: *litellm
    checked: 2026-12-25
    models:
      deepseek-v4-flash: {usd: [0.2, 0.4, 0.04], window: 1000000}
      deepseek-v4-flash-0731: {usd: [0.2, 0.4, 0.04], window: 1000000}
      deepseek-v4-pro: {usd: [2.4, 4.8, 0.2], window: 1000000}
      glm-5.1: {usd: [1.4, 4.4, 0.26], window: 202745}
      glm-5.2: {usd: [1.4, 4.4, 0.28], window: 1048576}
      kimi-k2.7-code: {usd: [0.95, 4, 0.19], window: 229376}
      qwen-coder: {usd: [0.3, 1.5], window: 1000000}
      qwen-flash: {usd: [0.05, 0.4], window: 997952, above: {256000: [0.25, 2]}}
      qwen-max: {usd: [1.6, 6.4], window: 30720}
      qwen-plus: {usd: [0.4, 1.2], window: 129024}
      qwen-plus-2025-07-28: {usd: [0.4, 1.2], window: 997952, above: {256000: [1.2, 3.6]}}
      qwen-plus-2025-09-11: {usd: [0.4, 1.2], window: 997952, above: {256000: [1.2, 3.6]}}
      qwen-plus-latest: {usd: [0.4, 1.2], window: 997952, above: {256000: [1.2, 3.6]}}
      qwen-turbo: {usd: [0.05, 0.2], window: 129024}
      qwen-turbo-2024-11-01: {usd: [0.05, 0.2], window: 1000000}
      qwen-turbo-2025-04-28: {usd: [0.05, 0.2], window: 1000000}
      qwen-turbo-latest: {usd: [0.05, 0.2], window: 1000000}
      qwen3-coder-flash:
        usd: [0.3, 1.5, 0.08]
        window: 997952
        above: {32000: [0.5, 2.5, 0.12], 128000: [0.8, 4, 0.2], 256000: [1.6, 9.6, 0.4]}
      qwen3-coder-flash-2025-07-28:
        usd: [0.3, 1.5]
        window: 997952
        above: {32000: [0.5, 2.5], 128000: [0.8, 4], 256000: [1.6, 9.6]}
      qwen3-coder-plus:
        usd: [1, 5, 0.1]
        window: 997952
        above: {32000: [1.8, 9, 0.18], 128000: [3, 15, 0.3], 256000: [6, 60, 0.6]}
      qwen3-coder-plus-2025-07-22:
        usd: [1, 5]
        window: 997952
        above: {32000: [1.8, 9], 128000: [3, 15], 256000: [6, 60]}
      qwen3-max: {usd: [1.2, 6], window: 258048, above: {32000: [2.4, 12], 128000: [3, 15]}}
      qwen3-max-preview: {usd: [1.2, 6], window: 258048, above: {32000: [2.4, 12], 128000: [3, 15]}}
      qwen3-next-80b-a3b-instruct: {usd: [0.15, 1.2], window: 262144}
      qwen3-next-80b-a3b-thinking: {usd: [0.15, 1.2], window: 262144}
      qwen3-vl-235b-a22b-instruct: {usd: [0.4, 1.6], window: 131072}
      qwen3-vl-235b-a22b-thinking: {usd: [0.4, 4], window: 131072}
      qwen3-vl-32b-instruct: {usd: [0.16, 0.64], window: 131072}
      qwen3-vl-32b-thinking: {usd: [0.16, 2.87], window: 131072}
      qwen3-vl-plus: {usd: [0.2, 1.6], window: 260096, above: {32000: [0.3, 2.4], 128000: [0.6, 4.8]}}
      qwen3.5-plus: {usd: [0.4, 2.4], window: 991808, above: {256000: [0.5, 3]}}
      qwen3.7-max: {usd: [2.5, 7.5, 0.5, 3.125], window: 991808}
      qwen3.7-plus: {usd: [0.4, 1.6, 0.08], window: 991808, above: {256000: [1.2, 4.8, 0.24]}}
      qwen3.8-flash: {usd: [0.15, 0.47, 0.016, 0.2], window: 991808}
      qwen3.8-max: {usd: [2, 6, 0.25], window: 991808}
      qwen3.8-omni-flash: {usd: [0.15, 0.47, 0.016], window: 991808}
      qwen4-max: {usd: [1.5, 4.5, 0.075, 1.875, 3], window: 991808}
      qwq-plus: {usd: [0.8, 2.4], window: 98304}

  - url: //api\.together\.xyz
    source: *litellm
    checked: 2026-12-25
    models:
      arcee-ai/trinity-mini: {usd: [0.045, 0.15], window: 128000}
      arize-ai/qwen-2-1.5b-instruct: {usd: [0.1, 0.1], window: 32768}
      deepseek-ai/deepseek-r1-0528: {usd: [3, 7], window: 163840}
      deepseek-ai/deepseek-v3: {usd: [1.25, 1.25], window: 65536}
      deepseek-ai/deepseek-v3.1: {usd: [0.6, 1.7], window: 131072}
      deepseek-ai/deepseek-v4-flash-0731: {usd: [0.14, 0.28, 0.03], window: 1048576}
      essentialai/rnj-1-instruct: {usd: [0.15, 0.15]}
      google/gemma-4-31b-it: {usd: [0.39, 0.97], window: 262144}
      meta-llama/llama-3.1-405b-instruct: {usd: [3.5, 3.5], window: 4096}
      meta-llama/llama-3.2-1b-instruct: {usd: [0.06, 0.06], window: 131072}
      meta-llama/llama-3.2-3b-instruct: {usd: [0.06, 0.06], window: 131072}
      minimaxai/minimax-m2.7: {usd: [0.3, 1.2, 0.06], window: 196608}
      mistralai/ministral-3-14b-instruct-2512: {usd: [0.2, 0.2], window: 262144}
      mistralai/mistral-7b-instruct-v0.3: {usd: [0.2, 0.2], window: 32768}
      mistralai/mistral-small-24b-instruct-2501: {usd: [0.1, 0.3], window: 32768}
      moonshotai/kimi-k2-instruct: {usd: [1, 3]}
      moonshotai/kimi-k2.5-fp4: {usd: [0.5, 2.8], window: 262144}
      moonshotai/kimi-k2.6: {usd: [1.2, 4.5, 0.2], window: 262144}
      moonshotai/kimi-k2.7-code: {usd: [0.95, 4, 0.19], window: 262144}
      nvidia/nemotron-3-ultra-550b-a55b: {usd: [0.6, 3.6, 0.2], window: 512288}
      nvidia/nvidia-nemotron-nano-9b-v2: {usd: [0.06, 0.25], window: 131072}
      openai/gpt-oss-20b: {usd: [0.05, 0.2], window: 131072}
      qwen/qwen2-1.5b-instruct: {usd: [0.02, 0.02], window: 32768}
      qwen/qwen2.5-14b-instruct: {usd: [0.8, 0.8], window: 32768}
      qwen/qwen2.5-72b-instruct: {usd: [1.2, 1.2], window: 32768}
      qwen/qwen2.5-72b-instruct-turbo: {usd: [1.2, 1.2], window: 131072}
      qwen/qwen2.5-7b-instruct-turbo: {usd: [0.3, 0.3], window: 32768}
      qwen/qwen2.5-vl-72b-instruct: {usd: [1.95, 8], window: 32768}
      qwen/qwen3-coder-480b-a35b-instruct-fp8: {usd: [2, 2], window: 262144}
      qwen/qwen3-coder-next-fp8: {usd: [0.5, 1.2], window: 262144}
      qwen/qwen3-next-80b-a3b-instruct: {usd: [0.15, 1.5], window: 262144}
      qwen/qwen3-next-80b-a3b-thinking: {usd: [0.15, 1.5], window: 262144}
      qwen/qwen3-vl-32b-instruct: {usd: [0.5, 1.5], window: 262144}
      qwen/qwen3-vl-8b-instruct: {usd: [0.18, 0.68], window: 262144}
      qwen/qwen3.5-397b-a17b: {usd: [0.6, 3.6, 0.35], window: 262144}
      zai-org/glm-4.5-air-fp8: {usd: [0.2, 1.1], window: 131072}
      zai-org/glm-4.6: {usd: [0.6, 2.2], window: 202752}
      zai-org/glm-4.7: {usd: [0.45, 2], window: 202752}
      zai-org/glm-5: {usd: [1, 3.2], window: 202752}
      zai-org/glm-5.1: {usd: [1.4, 4.4, 0.26], window: 202752}

"""OpenAI caches by default. Explicit mode with no marker is the one way to get no caching."""

import openai
from script import conversations, system_prompt

client = openai.OpenAI()
for questions in conversations:
    messages = [{"role": "developer", "content": system_prompt}]
    for question in questions:
        messages.append({"role": "user", "content": question})
        reply = client.chat.completions.create(
            model="gpt-6-sol", messages=messages, prompt_cache_options={"mode": "explicit"}
        )
        messages.append({"role": "assistant", "content": reply.choices[0].message.content})

import anthropic
from script import conversations, system_prompt

client = anthropic.Anthropic()
for questions in conversations:
    messages = []
    for question in questions:
        messages.append({"role": "user", "content": question})
        reply = client.messages.create(
            model="claude-sonnet-4-5", max_tokens=100, system=system_prompt, messages=messages
        )
        messages.append({"role": "assistant", "content": reply.content})

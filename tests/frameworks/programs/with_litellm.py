import litellm
from script import conversations, system_prompt

for questions in conversations:
    messages = [{"role": "system", "content": system_prompt}]
    for question in questions:
        messages.append({"role": "user", "content": question})
        reply = litellm.completion(model="anthropic/claude-sonnet-4-5", messages=messages)
        messages.append({"role": "assistant", "content": reply.choices[0].message.content})

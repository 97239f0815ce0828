from pydantic_ai import Agent
from script import conversations, system_prompt

agent = Agent("anthropic:claude-sonnet-4-5", instructions=system_prompt)
for questions in conversations:
    messages = []
    for question in questions:
        messages = agent.run_sync(question, message_history=messages).all_messages()

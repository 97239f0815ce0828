from langchain.agents import create_agent
from script import conversations, system_prompt

agent = create_agent("anthropic:claude-sonnet-4-5", system_prompt=system_prompt)
for questions in conversations:
    messages = []
    for question in questions:
        messages = agent.invoke({"messages": [*messages, {"role": "user", "content": question}]})["messages"]

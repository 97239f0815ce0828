"""The sockets between agent and provider. Knows nothing of prompts."""

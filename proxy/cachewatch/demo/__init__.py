"""A scripted agent and a simulated provider, for trying cachewatch without a key or a network."""

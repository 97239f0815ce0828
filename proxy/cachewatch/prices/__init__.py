"""Dollars per token for a model, a moment and a prompt size."""

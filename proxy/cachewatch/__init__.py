"""cachewatch: a reverse proxy that audits LLM requests."""

__version__ = "0.1.0"

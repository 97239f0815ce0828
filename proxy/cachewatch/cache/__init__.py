"""Caching rules, and the verdict on each request."""

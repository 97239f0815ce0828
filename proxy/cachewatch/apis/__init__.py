"""Wire formats. Each module turns its JSON into neutral blocks and usage, and knows nothing of caching rules."""

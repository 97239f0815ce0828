"""Which earlier request a request follows, and how the two differ."""

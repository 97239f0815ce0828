"""How full the context window is, and what sits where in it."""

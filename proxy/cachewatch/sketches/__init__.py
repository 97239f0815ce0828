"""What is remembered of conversations, packed, sealed and stored. None of it is text."""

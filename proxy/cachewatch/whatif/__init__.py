"""Replays of a conversation under remedies."""

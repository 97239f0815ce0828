"""What-if: a conversation goes through the model of the cache, once as it was and once as each remedy would have it."""

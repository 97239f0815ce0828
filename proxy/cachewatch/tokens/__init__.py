"""Token estimates, and their scaling to the provider's count."""

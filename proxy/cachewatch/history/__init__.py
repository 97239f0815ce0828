"""The SQLite history: audits, conversations and running totals. Never prompt text."""

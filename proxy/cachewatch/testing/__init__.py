"""Audits the calls of a user's own tests. pytest loads this package in every suite, so it imports nothing here."""

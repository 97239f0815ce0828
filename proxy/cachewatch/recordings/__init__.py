"""Exchanges on disk: JSON Lines, HAR and bare request bodies."""

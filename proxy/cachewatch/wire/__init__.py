"""Byte-level formats: content codings and stream framings."""

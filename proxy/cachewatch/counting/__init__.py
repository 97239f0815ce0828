"""Token counts of files, with no traffic."""

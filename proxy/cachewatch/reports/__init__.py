"""Reports on a history or a recording: text, JSON and one-file HTML."""

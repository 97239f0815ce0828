"""The running proxy: listeners, the audit queue and its worker process."""

"""Where audits go while the proxy runs: metrics, log and webhook."""

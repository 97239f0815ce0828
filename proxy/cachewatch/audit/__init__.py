"""The pure core: an Exchange in, an Audit out. No sockets, files or clock."""

"""The verdict on each request: what it could have read, what it lost, and whose doing that was."""

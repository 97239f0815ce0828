"""Finds the line of a project that wrote a culprit. Start at `finder.py`."""

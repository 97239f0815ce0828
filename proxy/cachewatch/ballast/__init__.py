"""The parts of a prompt that are probably dead weight."""

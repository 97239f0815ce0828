"""The files in which coding agents record their work, read as calls. docs/transcripts.md describes each format."""

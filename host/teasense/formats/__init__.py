"""File formats: recordings, logs, captures, labels, room maps and settings."""

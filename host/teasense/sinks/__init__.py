"""Destinations of the daemon's status: standard output, a shell command, Home Assistant and systemd."""

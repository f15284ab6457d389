"""The daemon: live sources, the recogniser over a profile, and the control API."""

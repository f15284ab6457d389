"""Composes the stages with a profile. The daemon, replay, the demo and the tests share this code path."""

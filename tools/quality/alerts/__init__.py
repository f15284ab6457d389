"""Evaluates the alerts on annotated homes, with simulated incidents planted in their logs."""

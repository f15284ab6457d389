"""Measures the agreement between the decisions of the firmware and of the host."""

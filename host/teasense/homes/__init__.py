"""Unsupervised discovery of activities of daily living in a home's events."""

"""Alerts learned from a resident's routine. `AlertDetector` combines the rules. See docs/alerts.md."""

"""Value types and small functions that every layer shares."""

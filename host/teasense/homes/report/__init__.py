"""The analysis behind the routine report, with its figures as JSON values."""

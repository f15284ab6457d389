"""Recognition quality on real recordings: `python -m tools.quality SET_DIRECTORY...`."""

"""Live sources: each converts one kind of input to readings."""

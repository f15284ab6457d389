"""The serial protocol, without I/O: decodes bytes into readings."""

"""The layouts in which loggers, terminals and databases save recordings (docs/files.md)."""

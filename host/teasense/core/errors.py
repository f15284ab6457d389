"""The base class of errors that are shown to users."""

from os import PathLike


class TeasenseError(Exception):
    """An error that the user can correct. The message has the cause, and the file and line if any."""

    def __init__(self, cause: str, file: str | PathLike[str] | None = None, line: int | None = None) -> None:
        location = [f"{file}"] * (file is not None) + [f"line {line}"] * (line is not None)
        super().__init__(f"{', '.join(location)}: {cause}" if location else cause)
        self.cause = cause
        self.file = file
        self.line = line

    def with_file(self, file: str | PathLike[str] | None) -> TeasenseError:
        """Return this error with `file` as its location, unless it already has one."""
        return self if self.file is not None else type(self)(self.cause, file, self.line)

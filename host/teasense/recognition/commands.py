"""The profile commands that a capture can hold. Tags and field names are part of the capture format."""

from typing import Annotated, Any, get_args

import msgspec

from teasense.core.errors import TeasenseError
from teasense.core.labels import ProfileCommand, Span

type FiniteFloat = Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]


class _Command(msgspec.Struct, tag_field="action", forbid_unknown_fields=True):
    pass


class _SpanRow(msgspec.Struct, array_like=True):
    start: FiniteFloat
    end: FiniteFloat
    context: str
    line: int | None = None

    def to_span(self) -> Span:
        return Span(self.start, self.end, self.context, self.line)


class Label(_Command, tag="label"):
    rows: list[_SpanRow] = msgspec.field(name="spans")

    def to_spans(self) -> list[Span]:
        return [row.to_span() for row in self.rows]


class BoardLabel(_Command, tag="board_label"):
    label: bytes


class Configure(_Command, tag="configure"):
    settings: dict[str, Any]


class Rename(_Command, tag="rename"):
    old: str
    new: str


class Merge(_Command, tag="merge"):
    source: str
    target: str


class Forget(_Command, tag="forget"):
    name: str


class Undo(_Command, tag="undo"):
    pass


class Redo(_Command, tag="redo"):
    pass


class DeleteLabel(_Command, tag="delete_label"):
    label: _SpanRow  # Not its id, which depends on the profile.


class EditLabel(_Command, tag="edit_label"):
    label: _SpanRow
    new: _SpanRow


class Freeze(_Command, tag="freeze"):
    frozen: bool = True


class Purge(_Command, tag="purge"):
    timeline: bool = False


type Command = (
    Label
    | BoardLabel
    | Configure
    | Rename
    | Merge
    | Forget
    | Undo
    | Redo
    | DeleteLabel
    | EditLabel
    | Freeze
    | Purge
)

_COMMAND_TYPES = {kind.__struct_config__.tag: kind for kind in get_args(Command.__value__)}


def parse_command(command: ProfileCommand) -> Command:
    """Validate the JSON arguments of `command`, and return them as its typed form."""
    if command.action not in _COMMAND_TYPES:
        raise TeasenseError(f"unknown profile command {command.action!r}: upgrade teasense")
    try:
        parsed: Command = msgspec.convert(command.arguments, _COMMAND_TYPES[command.action])
    except ValueError as error:
        raise TeasenseError(f"profile command {command.action!r} has wrong arguments: {error}") from None
    return parsed

"""The command table, and the interpreter that runs input lines. It does no terminal or port I/O."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches

from teasense.console import label_commands, maintenance_commands, query_commands, question_command
from teasense.console.base import Command, Lines, Session, UsageError, Words, define_command, split_words
from teasense.console.text_layout import Line, format_table, render_line
from teasense.core.errors import TeasenseError

MAX_LINE_LENGTH = 500  # characters: several times two names and a span


@define_command("help [COMMAND]", "This list, or examples of one command", aliases=["?"])
def show_help(session: Session, words: Words) -> Lines:
    if words:
        command = find_command(words[0].text)
        yield f"{command.usage}: {command.summary}."
        yield from format_table([("  " + example).split("\t") for example in command.examples], session.width)
    else:
        yield from format_table([(command.usage, command.summary) for command in COMMAND_LIST], session.width)
        yield "WHEN is `last 30 s`, `from 14:05 to 14:30`, `since 10 min ago` or `cluster 3`."


@define_command("quit", "Leave the console; recognition goes on", aliases=["exit"])
def quit_console(session: Session, words: Words) -> Lines:
    session.finished = True
    yield from ()


COMMAND_LIST: list[Command] = [  # in the order of `help`
    label_commands.add_label,
    label_commands.rename_context,
    label_commands.merge_contexts,
    label_commands.forget_context,
    label_commands.edit_label,
    label_commands.delete_label,
    label_commands.undo_command,
    label_commands.redo_command,
    label_commands.freeze_model,
    label_commands.unfreeze_model,
    question_command.ask_questions,
    query_commands.show_status,
    query_commands.show_contexts,
    query_commands.show_labels,
    query_commands.show_clusters,
    query_commands.show_reasons,
    query_commands.show_maps,
    query_commands.show_history,
    query_commands.show_transitions,
    maintenance_commands.export_table,
    maintenance_commands.purge_history,
    show_help,
    quit_console,
]
COMMANDS = {name: command for command in COMMAND_LIST for name in (command.name, *command.aliases)}


def find_command(name: str) -> Command:
    """Return the command with this name or alias, or raise an error that suggests the closest one."""
    if command := COMMANDS.get(key := name.casefold()):
        return command
    completions = [other for other in COMMANDS if len(key) > 1 and other.startswith(key)]
    candidates = completions or get_close_matches(key, COMMANDS, 1)
    hint = f"did you mean {COMMANDS[candidates[0]].name}?" if candidates else "help lists them"
    raise TeasenseError(f"there is no command {name!r:.40}: {hint}")


@dataclass
class Console(Session):
    """A session that runs input lines and renders their output."""

    colour: bool = False

    @property
    def prompt(self) -> str:
        return self.pending_prompt[0] if self.pending_prompt else "teasense> "

    def run_line(self, line: str) -> Iterator[str]:
        """Yield the output rows of `line`. Invalid input raises a TeasenseError: see `format_error`."""
        for output_line in self._dispatch_line(line):
            yield from self.render_line(output_line)

    def render_line(self, line: Line) -> list[str]:
        return render_line(line, self.width, self.colour)

    def format_error(self, error: TeasenseError) -> list[str]:
        return self.render_line(f"error: {error}")

    def _dispatch_line(self, line: str) -> Lines:
        pending_prompt, self.pending_prompt = self.pending_prompt, None
        if len(line) > MAX_LINE_LENGTH:
            raise TeasenseError(f"a line has at most {MAX_LINE_LENGTH} characters, so this one was not run")
        if "\ufffd" in line:
            raise TeasenseError("the line is not UTF-8, so it was not run: check the terminal's settings")
        if pending_prompt:
            _, handle_reply = pending_prompt
            yield from handle_reply(line.strip())
        elif line.strip() and not line.lstrip().startswith("#"):
            name, *words = split_words(line)
            command = find_command(name.text)
            try:
                if words and command.usage == command.name:
                    raise UsageError(f"{command.name} takes nothing after it")
                yield from command.handler(self, words)
            except UsageError as error:
                raise TeasenseError(f"{error}. Usage: {command.usage}") from None

"""Shell completion for bash, zsh and fish, through click. A completed name is never executed."""

__lazy_modules__ = ["serial.tools", "teasense.daemon.client"]

import os
import re
from pathlib import Path

import click
from click.shell_completion import (
    BashComplete,
    CompletionItem,
    FishComplete,
    ZshComplete,
    add_completion_class,
    split_arg_string,
)
from serial.tools import list_ports

from teasense.core.errors import TeasenseError
from teasense.daemon.client import connect

_CURSOR = "\0"  # Marks the cursor position; no word can contain it.
_NEEDS_ESCAPE = r"([^\w./:=@+\x80-\U0010ffff-])"
_SPECIAL_CHARACTERS_BY_QUOTE = {"'": "'", '"': '"$`\\!'}


@add_completion_class
class _BashComplete(BashComplete):
    """click's own script puts a value on the line unquoted, where `$(...)` in a name would be run."""

    source_template = """\
%(complete_func)s() {
    local kind value
    COMPREPLY=()
    while IFS=, read -r kind value; do
        case $kind in
            dir) compopt -o dirnames ;;
            file) compopt -o default ;;
            plain) COMPREPLY+=("$value") ;;
        esac
    done < <(env COMP_WORDS="${COMP_LINE:0:COMP_POINT}" COMP_TAIL="$2" %(complete_var)s=bash_complete \\
        %(prog_name)s)
}
complete -o nosort -F %(complete_func)s %(prog_name)s
"""

    def complete(self) -> str:
        """Return the completions. Bash replaces only the text after an open quote, `:` or `=`."""
        line, tail = os.environ["COMP_WORDS"], os.environ["COMP_TAIL"]
        *words, word = _split_words(line)
        head = line.removesuffix(tail)
        is_quoted = len(split_arg_string(f"{head}{_CURSOR} {_CURSOR}")) == len(_split_words(head))
        special_characters = _SPECIAL_CHARACTERS_BY_QUOTE.get(head[-1:], "") if is_quoted else ""
        prefix_length = len(re.sub(r"^-[^=]*=", "", _split_words(head)[-1]))
        lines = []
        for item in self.get_completions(words[1:], word):
            text = item.value[prefix_length:]
            if not set(text) & set(special_characters):
                escaped = text if special_characters else re.sub(_NEEDS_ESCAPE, r"\\\1", text)
                lines.append(f"{item.type},{escaped}")
        return "\n".join(lines)


def _split_words(line: str) -> list[str]:
    """Split `line` into words. The last is the word at the cursor, and may be empty."""
    return [word.removesuffix(_CURSOR) for word in split_arg_string(line + _CURSOR)]


@add_completion_class
class _FishComplete(FishComplete):
    """click's own script truncates a value at its first comma."""

    source_template = FishComplete.source_template.replace('string split ","', 'string split --max 1 ","')


_SHELLS = {shell.name: shell for shell in (_BashComplete, ZshComplete, _FishComplete)}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
def completion(shell: str) -> None:
    """Print the script that makes Tab complete commands and names.

    \b
    In ~/.bashrc:                  eval "$(teasense completion bash)"
    In ~/.zshrc, after compinit:   eval "$(teasense completion zsh)"
    In ~/.config/fish/config.fish: teasense completion fish | source
    """
    root = click.get_current_context().find_root().command
    click.echo(_SHELLS[shell](root, {}, "teasense", "_TEASENSE_COMPLETE").source())


def complete_context(context: click.Context, _: click.Parameter, prefix: str) -> list[str]:
    try:
        with connect(os.path.expanduser(context.params["profile"]), write=False) as call:
            names: list[str] = call("status", {})["contexts"]
    except TeasenseError, OSError:  # An error message would corrupt the command line being edited.
        return []
    return [name for name in names if name.lower().startswith(prefix.lower())]


def complete_source(_context: click.Context, _: click.Parameter, prefix: str) -> list[CompletionItem]:
    """Complete attached ports and `virtual`, or file names if none matches. No port is opened."""
    ports = [port.device for port in list_ports.comports() if port.vid is not None]
    names = [*sorted(ports), *map(str, sorted(Path("/dev/serial/by-id").glob("*"))), "virtual", "phone"]
    matches = [CompletionItem(name) for name in names if name.startswith(prefix)]
    return matches or [CompletionItem(prefix, type="file")]

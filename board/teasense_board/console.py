"""The console commands. Each handler returns its reply, or raises ValueError with the reason."""

from teasense_board.board import Board
from teasense_board.line_editor import LineEditor
from teasense_board.sensors import FIRMWARE_VERSION

_MAX_FRAMED_LENGTH = 250  # Characters, which fit the smallest frame at four bytes each.
HELP = "status, cues, contexts, label NAME, forget NAME, labels, drop ID, hello, stream [cues], stop, help"
_TRANSFER_COMMANDS = ("labels", "fetch", "drop", "model", "put", "commit")


def execute_command(board: Board, line: LineEditor) -> str:
    """Run the command in `line`, and return the reply."""
    try:
        if line.too_long:
            raise ValueError("the line is too long")
        words = line.get_words() or [""]
        command = words[0].lower()
        if command in _TRANSFER_COMMANDS:
            from teasense_board import transfers

            return "ok " + command + transfers.execute_transfer(board, command, words[1:])
        result = _dispatch_command(board, command, " ".join(words[1:]))
        reply = "ok " + command + (result and ": " + result)
    except UnicodeError:
        reply = "error: the line is not UTF-8"
    except ValueError as error:
        reply = f"error: {error}"
    except OSError as error:
        reply = f"error: cannot use the flash, which may be full: {error}"
    except MemoryError:
        reply = "error: cannot find the memory"
    return reply[:_MAX_FRAMED_LENGTH] if board.streaming else reply


def _dispatch_command(board: Board, command: str, argument: str) -> str:
    if command == "stop":
        board.stop_stream()
    elif command == "hello":
        board.send_hello()
    elif command == "status":
        return _format_status(board)
    elif command == "cues":
        return _format_cues(board)
    elif command == "contexts":
        return _format_contexts(board)
    elif command in ("label", "forget"):
        from teasense_board import teaching

        name = argument[1:-1].strip() if argument[:1] == argument[-1:] == '"' else argument
        return (teaching.label_recent_cues if command == "label" else teaching.forget_labels)(board, name)
    elif command in ("help", "?"):
        return HELP
    else:
        raise ValueError("unknown command, try help")
    return ""


def _format_status(board: Board) -> str:
    inference = board.inference
    text = f"teasense {FIRMWARE_VERSION}, {len(board.channels)} channels, {board.tick_hz} Hz, "
    text += f"{board.missed_ticks} ticks missed"
    if inference and inference.recogniser:
        text += f", context {inference.context or 'unknown'} ({inference.recogniser.confidence}%)"
    elif board.storage:
        text += ", no model"
    if board.storage and board.storage.labels:
        text += f", labels waiting: {len(board.storage.labels)}"
    return text + (board.last_error and "; last fault: " + board.last_error)


def _format_cues(board: Board) -> str:
    """Format each channel's mean and standard deviation over the last second, in its unit."""
    rows = board.inference.get_recent_cues(board.sampler.tick) if board.inference else []
    if not (board.inference and rows):
        raise ValueError("there are no cues of the last second")
    from teasense_board.bodies import MISSING
    from teasense_board.descriptors import CHANNEL_CUE_COUNT, MEAN, ROOT_BITS, VARIANCE

    parts = []
    for column, channel in enumerate(board.inference.cues.channels):
        slot = CHANNEL_CUE_COUNT * column
        mean, root = rows[-1][slot + MEAN], rows[-1][slot + VARIANCE]
        scale = abs(channel.scale)
        text = "silent"
        if mean != MISSING:
            text = f"{mean * scale + channel.offset + min(channel.scale, 0) * 0xFFFF:.5g}"
            if root != MISSING:
                text += f" +- {(root / (1 << ROOT_BITS)) ** 2 * scale:.2g}"
            text += channel.unit and " " + channel.unit
        parts.append(channel.name + " " + text)
    return ", ".join(parts)


def _format_contexts(board: Board) -> str:
    inference = board.inference
    if not (inference and inference.recogniser):
        raise ValueError("there is no model: give a label, or run teasense push")
    return ", ".join(name + " (now)" * (name == inference.context) for name in inference.recogniser.names)

"""A light that is on while you are at your desk.

python examples/desk_light.py                 a simulated board
python examples/desk_light.py /dev/ttyACM0    your own
"""

import sys

from teasense import Recogniser, SerialBoard, TeasenseError, VirtualBoard, replay

CONTEXTS = ("at my desk", "away")
TEACHING_DURATION_S = 40  # Per context. The first half lets you move into position; the second is labelled.
SIMULATED_VISITS = [("lit office", TEACHING_DURATION_S), ("dark office", TEACHING_DURATION_S)] * 3


def set_light(is_on: bool) -> None:
    """Replace this with the call that switches your lamp."""
    print("light on" if is_on else "light off", flush=True)


def main(port: str | None = None) -> None:
    if port is None:
        print("The board is simulated.", file=sys.stderr)
    board = SerialBoard(port) if port else VirtualBoard(SIMULATED_VISITS)
    unlabelled_contexts, label_time, is_light_on = list(CONTEXTS), None, False
    with Recogniser() as recogniser:
        for decisions in replay(recogniser, board):
            for time, context, _ in decisions:
                if not unlabelled_contexts:
                    if is_light_on != (context == "at my desk"):
                        set_light(is_light_on := not is_light_on)
                elif label_time is None:
                    prompt = f"For the next {TEACHING_DURATION_S} s, be: {unlabelled_contexts[0]}"
                    print(prompt, file=sys.stderr)
                    label_time = time + TEACHING_DURATION_S - 2  # 2 s early, to exclude the next transition.
                elif time >= label_time:
                    recogniser.label(unlabelled_contexts.pop(0), time - TEACHING_DURATION_S / 2, time)
                    label_time = None


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except TeasenseError as error:
        sys.exit(str(error))

"""Prints a wearable's activities as CSV, learned from a few labelled spans.

python examples/activity_log.py            a simulated wearable
python examples/activity_log.py day.csv    your own recording, with its labelled spans in day.labels.csv
"""

import csv
import sys
from itertools import groupby
from pathlib import Path

from teasense import Recogniser, Span, TeasenseError, VirtualBoard, open_recording, read_spans, replay

MIN_DURATION_S = 5  # A shorter run is a transition between two activities.
SIMULATED_ACTIVITIES = {"lit office": "sitting", "outside moving": "walking", "outside still": "waiting"}
SIMULATED_VISITS = [(scene, 60) for scene in SIMULATED_ACTIVITIES] * 3


def main(recording_path: str | None = None) -> None:
    source = open_recording(recording_path) if recording_path else VirtualBoard(SIMULATED_VISITS)
    if recording_path:
        spans = read_spans(Path(recording_path).with_suffix(".labels.csv"), source.clock)
    else:
        print("The wearable is simulated.", file=sys.stderr)
        spans = [
            Span(60 * index + 10, 60 * index + 40, name)
            for index, name in enumerate(SIMULATED_ACTIVITIES.values())
        ]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["start", "end", "activity", "seconds"])
    with Recogniser() as recogniser:
        decisions = (decision for block in replay(recogniser, source, spans) for decision in block)
        for activity, group in groupby(decisions, key=lambda decision: decision.context):
            times = [decision.time for decision in group]
            if (duration_s := times[-1] - times[0]) >= MIN_DURATION_S:
                writer.writerow([*source.clock.format([times[0], times[-1]]), activity, round(duration_s)])


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except TeasenseError as error:
        sys.exit(str(error))

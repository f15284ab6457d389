"""Live and replayed decisions as comparable [time, context, confidence] lists."""

import json

from teasense.core.clock import Clock
from teasense.formats.capture import CaptureFile
from teasense.recognition.recogniser import Recogniser
from teasense.recognition.replay import replay


def replay_decisions(capture, profile):
    with Recogniser(profile) as recogniser:
        decisions = [decision for block in replay(recogniser, CaptureFile(capture)) for decision in block]
    clock = Clock.from_host()  # Times are printed to the microsecond.
    return [[clock.parse(clock.format([time])[0]), *rest] for time, *rest in decisions]


def parse_decisions(output):
    lines = map(json.loads, output.splitlines())
    return [[Clock.from_host().parse(line["time"]), line["context"], line["confidence"]] for line in lines]

"""Writes this version's stored formats, from simulated sensors, as fixtures for every later version.

    PYTHONPATH=tests python tests/stored/make.py OUTPUT_DIRECTORY

Run it, into a new directory here, whenever a format's version is raised. Never change an older one.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from board_examples import SceneBoard, SceneBoardPort
from home_simulation import START_TIME, simulate_event_log, simulate_home
from teasense import Clock, Recogniser, Routine, Span, open_recording, replay
from teasense.api import Operations
from teasense.core.labels import ProfileCommand
from teasense.device import push
from teasense.formats.capture import CaptureWriter
from teasense.protocol.hello import parse_hello
from teasense.protocol.link import STREAM_COMMAND
from teasense.transport.board_commands import BoardCommandClient

CLOCK = Clock(True, "stated", ((0, 3600),))


def record_capture(path):
    desk = SceneBoard()
    with CaptureWriter(path, CLOCK) as capture:
        for scene, name in (("still", "still"), ("walking", "pacing"), ("still", None), ("walking", None)):
            desk.scene = scene
            for data, arrival in (read for _ in range(12) for read in desk.run_for(1, STREAM_COMMAND)):
                capture.write_received(data, now := START_TIME + arrival)
            if name:
                capture.write_command(ProfileCommand("label", {"spans": [[now - 10, now - 1, name, None]]}))
        capture.write_command(ProfileCommand("rename", {"old": "pacing", "new": "walking"}))


def record_decoded_capture(path):
    with CaptureWriter(path, Clock(dated=True), is_decoded=True) as capture:
        capture.write_readings(simulate_home(days=1)[0][:150])


def save_profile(recogniser, output_directory):
    recogniser.save()
    call = Operations(recogniser).call
    expected = {table: call("export", {"what": table})["csv"] for table in ("timeline", "labels")}
    expected |= {key: call("status")[key] for key in ("contexts", "channels", "samples", "time")}
    output_directory.mkdir()
    recogniser.profile.database.execute("VACUUM INTO ?", str(output_directory / "profile.sqlite"))
    (output_directory / "shown.json").write_text(json.dumps(expected, indent=1) + "\n")


def main(output_directory, temporary_directory):
    output_directory.mkdir()
    record_capture(output_directory / "desk.capture")
    record_decoded_capture(output_directory / "home.capture")
    with Recogniser(temporary_directory / "desk") as recogniser:
        list(replay(recogniser, open_recording(output_directory / "desk.capture")))
        save_profile(recogniser, output_directory / "desk")

    desk = SceneBoard(temporary_directory / "flash", scene="shaken")
    model, _ = push.build_profile_model(
        parse_hello(desk.exchange_bytes(b"hello\n").splitlines()[0]), temporary_directory / "desk"
    )
    push.send_model(BoardCommandClient(SceneBoardPort(desk), "desk"), model.data)
    desk.run_for(7)
    desk.send_command("label shaken")
    shutil.copytree(temporary_directory / "flash", output_directory / "flash")

    breakfast, shower = (
        Span(START_TIME + 7.8 * 3600, START_TIME + 9 * 3600, "breakfast"),
        Span(START_TIME + 6.5 * 3600, START_TIME + 7.5 * 3600, "shower"),
    )
    with Recogniser(temporary_directory / "home") as recogniser:
        recogniser.begin(Clock(dated=True))
        recogniser.feed(simulate_home(days=1)[0][:150])
        recogniser.teach([shower, breakfast])
        save_profile(recogniser, output_directory / "home")
    log = simulate_event_log()[0]
    Routine.of(log).taught(log, [breakfast]).save(output_directory / "routine.json")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))

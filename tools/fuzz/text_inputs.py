"""Fuzz targets for short text inputs: console commands, time expressions and MQTT messages."""

import json
import math
from contextlib import suppress

from teasense import Clock, Recogniser, TeasenseError
from teasense.api import Operations
from teasense.api.time_parsing import parse_span
from teasense.console import Console
from teasense.console.interpreter import COMMANDS
from teasense.sources.base import Checkpoint
from teasense.sources.mqtt.channels import SensorChannels
from teasense.sources.mqtt.event_queue import EventQueue
from teasense.sources.mqtt.message_decoder import MessageDecoder
from teasense.transport.mqtt.topics import Topics
from tools.fuzz.simulated import (
    HOME_CLOCK,
    HOME_START_TIME,
    create_taught_board_recogniser,
    create_taught_home_recogniser,
)
from tools.fuzz.target import Target, check_decisions

CLOCKS = (
    Clock(),
    HOME_CLOCK,
    Clock.from_host(),
    Clock(True, "stated", ((0.0, 3600), (HOME_START_TIME, 7200))),
)
SPAN_SEEDS = (
    *("90\n120.5", "10 min ago\nnow", "1h 30m ago\nan hour ago", "yesterday 2.30 pm\n14:05:30"),
    *("2024-03-09T14:30\n2024/03/30 01:30:00.5+01:00", "1711756800\n1711756900"),
)
CONSOLE_SCRIPTS = (
    'label "my desk" last 3 s\nrename my desk to desk\nmerge desk into still\nundo\nforget still\nwhy\n',
    "clusters all\nlabel asleep cluster 1\nask 2\ntea\n\nhistory 5\nexport timeline\npurge all\nyes\nmap\n",
    "label tea from 2 to 4\nlabel toast from 20:00 to 20:30\nlabel bed since 10 min ago\nexport labels\n",
)
LABEL_EDITING_SCRIPTS = (
    "relabel 1 desk\nunlabel 2\nundo\nredo\nundo\nundo\nredo\nlabels\nwhy\n",
    "relabel 1 from 1 to 4\nrelabel 2 tea from 8 to 13.5\nwhy 3\nundo\nunlabel 3\nredo\nlabels still\n",
    "relabel 2 lunch from 2024-03-30 13:00 to 2024-03-30 14:00\npurge all\nyes\nundo\nredo\nunlabel 1\n",
)


def _decode_lines(data: bytes) -> list[str]:
    return data.decode(errors="replace").split("\n")


def _check_console(data: bytes) -> None:
    """Run the lines in a console without file access. The first line's length selects the profile."""
    lines = _decode_lines(data)
    with (
        create_taught_home_recogniser()
        if len(lines[0]) % 2
        else create_taught_board_recogniser() as recogniser
    ):
        console = Console(Operations(recogniser).call)
        for line in lines[:40]:
            try:
                output_lines = list(console.run_line(line))
            except TeasenseError as error:
                output_lines = console.format_error(error)
            assert "\x1b" not in "".join(output_lines), "the output contains a terminal escape character"
            "".join(output_lines).encode()


def _generate_console_seeds() -> list[bytes]:
    bare_commands = dict.fromkeys(f"{command.name}\n" for command in COMMANDS.values())
    return [
        (first_line + lines).encode()
        for first_line in ("\n", "#\n")
        for lines in (*bare_commands, *CONSOLE_SCRIPTS)
    ]


def _generate_label_editing_seeds() -> list[bytes]:
    return [(first_line + lines).encode() for first_line in ("\n", "#\n") for lines in LABEL_EDITING_SCRIPTS]


def _check_time_parsing(data: bytes) -> None:
    start, *_, end = *_decode_lines(data), *_decode_lines(data)
    for clock in CLOCKS:
        with suppress(TeasenseError):
            span = parse_span(start, end, clock, HOME_START_TIME if clock.dated else 9000.0)
            assert all(map(math.isfinite, span)), "a time is not finite"
            clock.format(span)
        with suppress(TeasenseError):
            clock.format([clock.parse(start)])


def _generate_mqtt_seeds() -> list[bytes]:
    messages = [
        ("zigbee2mqtt/bridge/state", json.dumps({"state": "online"})),
        *(
            ("zigbee2mqtt/Hall door", json.dumps({"contact": is_closed, "battery": 90}))
            for is_closed in (True, False)
        ),
        ("zigbee2mqtt/Kettle", json.dumps({"power": 1.5, "presence_state": "none"})),
        ("home/sensor/bath_humidity/state", "55"),
        ("zigbee2mqtt/Kitchen/sensor/occupancy", "true"),
        *(("home/binary_sensor/bed_motion/state", state) for state in ("on", "unavailable", '"off"')),
    ]
    lines = "".join(f"{topic}\t{payload}\n" for topic, payload in messages)
    return [f"{path}\n{lines}".encode() for path in ("", "zigbee2mqtt/+")]


def _check_mqtt_messages(data: bytes) -> None:
    """Decode a URL path, then one tab-separated topic and payload per line. Two tabs mean retained."""
    path, *lines = data.split(b"\n")
    topics = Topics(path.decode(errors="replace"))
    topics.get_filters()
    queue = EventQueue(MessageDecoder(topics))
    for line in lines:
        topic, _, payload = line.partition(b"\t")
        queue.put_message(topic.decode(errors="replace"), payload, payload.startswith(b"\t"))
    with Recogniser() as recogniser:
        sensor_channels = SensorChannels(Checkpoint(), {})
        check_decisions(
            map(recogniser.feed, sensor_channels.to_readings(queue.take_batch(is_connected=True)))
        )
        recogniser.save()


TARGETS = {
    "console": Target(_generate_console_seeds, _check_console),
    "label-editing": Target(_generate_label_editing_seeds, _check_console),
    "times": Target(lambda: [span.encode() for span in SPAN_SEEDS], _check_time_parsing),
    "mqtt": Target(_generate_mqtt_seeds, _check_mqtt_messages),
}

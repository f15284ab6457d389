"""Fuzz targets for Edge Impulse's JSON samples and `info.labels`."""

import json
import math

from teasense import Recogniser
from teasense.formats.clips import list_clip_paths, read_clip_file
from teasense.recognition.clip_scoring import ClipScorer
from teasense.recognition.clip_teaching import match_clip_channels, teach_clips
from tools.fuzz.target import Target, get_temporary_path

VALUES = [[round(math.sin(row), 2), row % 5] for row in range(30)]
PAYLOAD = {"interval_ms": 50, "sensors": [{"name": "accX", "units": "g"}, {"name": "accY"}], "values": VALUES}
SAMPLE = json.dumps({"protected": {"ver": "v1"}, "payload": PAYLOAD}).encode()
SPANS = [{"startIndex": 0, "endIndex": 9, "label": "a"}, {"startIndex": 10, "endIndex": 29, "label": "b"}]
ENTRY = {"path": "clip.json", "category": "training", "label": {"type": "multi-label", "labels": SPANS}}
INFO = json.dumps({"version": 1, "files": [ENTRY]}).encode()
LINE_DELIMITED_INFO = b'{"version": 1, "__ndjson": true}\n' + json.dumps(ENTRY).encode()


def _check_data_set(sample: bytes, info: bytes) -> None:
    path, info_path = get_temporary_path("clip.json"), get_temporary_path("info.labels")
    path.write_bytes(sample)
    info_path.write_bytes(info)
    files = [read_clip_file(clip, None, {}) for clip in list_clip_paths([path], "training")]
    with Recogniser() as recogniser:
        teach_clips(recogniser, files)
        clips = [readings for _, readings in match_clip_channels(recogniser, files)]
        for _, confidence in ClipScorer(recogniser.profile).classify_clips(clips):
            assert 0 <= confidence <= 1, "a confidence is out of range"


TARGETS = {
    "json-sample": Target(lambda: [SAMPLE], lambda data: _check_data_set(data, INFO)),
    "info-labels": Target(lambda: [INFO, LINE_DELIMITED_INFO], lambda data: _check_data_set(SAMPLE, data)),
}

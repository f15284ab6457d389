# mypy: disable-error-code="import-not-found, import-untyped"
"""A hand-written equivalent of `teasense replay`: python replay_peer.py READER RECORDING LABELS.

It assumes no gaps and 100 Hz on every channel, and loads the whole recording into memory. Its cues are
each second's mean and variance, a fifth of teasense's.
"""

import csv
import json
import struct
import sys
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from minisom import MiniSom
from sklearn.neighbors import KNeighborsClassifier

RATE_HZ = 100
HELLO, SAMPLES = 1, 2
CRC_RESIDUE = 0x2144DF1C  # The CRC-32 of any bytes followed by their own CRC-32.


def read_capture(path: str) -> tuple[float, Any]:
    """Return the first reading's time and the values. docs/protocol.md specifies the format."""
    content, offset, start_time, chunks = memoryview(Path(path).read_bytes()), 23, 0.0, []
    while offset < len(content):
        kind, description_size, data_size = struct.unpack_from("<cII", content, offset + 8)
        if kind == b"R":
            start_time = start_time or struct.unpack_from("<d", content, offset + 17)[0]
            chunks.append(
                content[offset + 17 + description_size : offset + 17 + description_size + data_size]
            )
        offset += 17 + description_size + data_size
    data, offset, payloads, hello = b"".join(chunks), 0, [], b""
    while (offset := data.find(b"\xf5\xc1", offset)) >= 0:
        frame = data[offset : offset + 16 + data[offset + 2] + 256 * data[offset + 3]]
        if zlib.crc32(frame) != CRC_RESIDUE:
            offset += 1
            continue
        if frame[4] == SAMPLES:
            payloads.append(frame[18:-4])
        elif frame[4] == HELLO:
            hello = frame[12:-4]
        offset += len(frame)
    channels = json.loads(hello)["channels"]
    values = np.frombuffer(b"".join(payloads), "<u2").reshape(-1, len(channels)).astype(np.float32)
    values *= np.array([channel.get("scale", 1) for channel in channels], np.float32)
    values += np.array([channel.get("offset", 0) for channel in channels], np.float32)
    return start_time, values


def read_with_polars(path: str) -> tuple[float, Any]:
    import polars as pl

    table = pl.read_csv(path)
    return table[0, 0], table[:, 1:].cast(pl.Float32).to_numpy()


def read_with_loadtxt(path: str) -> tuple[float, Any]:
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    return table[0, 0], table[:, 1:]


def main(reader: str, recording_path: str, labels_path: str) -> None:
    readers = {"capture": read_capture, "polars": read_with_polars, "loadtxt": read_with_loadtxt}
    start_time, values = readers[reader](recording_path)
    windows = values[: len(values) // RATE_HZ * RATE_HZ].reshape(-1, RATE_HZ, values.shape[1])
    cues = np.hstack([windows.mean(axis=1), windows.var(axis=1)])
    cues = (cues - cues.mean(axis=0)) / cues.std(axis=0)
    times = round(start_time) + np.arange(1, len(cues) + 1)

    som = MiniSom(20, 20, cues.shape[1], random_seed=0)
    for step, row in enumerate(cues):
        som.update(row, som.winner(row), step, len(cues))

    with open(labels_path) as file:
        spans = list(csv.reader(file))[1:]
    labelled_rows = [
        np.flatnonzero((times > float(start)) & (times <= float(end))) for start, end, _ in spans
    ]
    names = np.repeat([name for *_, name in spans], [len(rows) for rows in labelled_rows])
    knn = KNeighborsClassifier(weights="distance").fit(cues[np.concatenate(labelled_rows)], names)
    probabilities = knn.predict_proba(cues)
    columns = times, knn.classes_[probabilities.argmax(axis=1)], probabilities.max(axis=1).round(3)
    writer = csv.writer(sys.stdout)
    writer.writerow(["time", "context", "confidence"])
    writer.writerows(zip(*(column.tolist() for column in columns), strict=True))


if __name__ == "__main__":
    main(*sys.argv[1:])

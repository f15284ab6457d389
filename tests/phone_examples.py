"""Simulated Sensor Logger data, as exports and as push messages."""

import json

import numpy as np

START_S = 1_700_000_000
RATE_HZ = 50
GRAVITY = (0.0, 6.0, 7.75)


def simulate_sensors(start_s=0, duration_s=4, platform="ios"):
    """Return rows by sensor name. The phone is still for 12 s, then shaken. Rows do not depend on the cut."""

    def create_rows(rate_hz, offset_s, get_values):
        seconds = np.arange(start_s * rate_hz, (start_s + duration_s) * rate_hz) / rate_hz + offset_s
        return [
            {"time": START_S * 10**9 + round(t * 1e9), "seconds_elapsed": t, **get_values(t)}
            for t in seconds.tolist()
        ]

    def get_motion(t):
        return np.sin(np.array([13, 17, 23]) * t) * (3 if t >= 12 else 0.02)

    def name_axes(vector):
        return dict(zip("zyx", np.asarray(vector)[::-1].tolist(), strict=True))

    sign = -1 if platform == "ios" else 1
    sensors = {
        "Accelerometer": create_rows(RATE_HZ, 0, lambda t: name_axes(sign * get_motion(t))),
        "Gravity": create_rows(RATE_HZ, 0, lambda t: name_axes(sign * np.array(GRAVITY))),
        "Gyroscope": create_rows(RATE_HZ, 0.003, lambda t: name_axes(get_motion(t) / 2)),
        "Microphone": create_rows(10, 0.05, lambda t: {"dBFS": -40 + float(np.sin(t * 7))}),
    }
    if platform == "android":
        sensors["TotalAcceleration"] = create_rows(RATE_HZ, 0, lambda t: name_axes(get_motion(t) + GRAVITY))
    return sensors


def create_annotations(texts_by_second):
    return [
        {"time": (START_S + second) * 10**9, "seconds_elapsed": second, "text": text}
        for second, text in texts_by_second.items()
    ]


def write_export(directory, sensors, platform="ios", standardisation="false"):
    directory.mkdir(parents=True)
    metadata = {"platform": platform, "standardisation": standardisation, "recording timezone": "Asia/Tokyo"}
    for name, rows in {"Annotation": [], "Metadata": [metadata], **sensors}.items():
        lines = [*(row.keys() for row in rows[:1]), *(row.values() for row in rows)]
        text = "".join(",".join(map(str, line)) + "\n" for line in lines)
        (directory / f"{name}.csv").write_text(text, encoding="utf-8")
    return directory


def encode_message(index, duration_s=1, platform="ios", session="first", device="phone", **extra_sensors):
    """Return the push message that starts at second `index`."""
    payload = [
        {"name": name.lower(), "time": row["time"], "values": {k: row[k] for k in list(row)[2:]}}
        for name, rows in (simulate_sensors(index, duration_s, platform) | extra_sensors).items()
        for row in rows
    ]
    body = {"messageId": index, "sessionId": session, "deviceId": device, "payload": payload}
    return json.dumps(body).encode()

"""The fuzz target for loggers' layouts, serial logs, long-format tables, and event tables."""

from datetime import datetime, timedelta

import numpy as np

from teasense import Readings, open_recording
from tools.fuzz.target import Target, write_input_file

_START = datetime(2024, 3, 19, 9, 58, 50)
# A header, and a template for each row.
_LAYOUTS = (
    ("", "{t:%T}.000 -> {a},{b}"),
    ("", "[{t}] temp: {a} C\n[{t}] rh: {b} %"),
    ("", "{t:%T} -> Accel: {a}, {b}, 1\n{t:%T} -> Gyro: X={a} | Y={b} fan: ON"),
    ("", '{{"time": "{t}", "acc": {{"x": {a}}}, "b": {b}}}'),
    ("", "[{t}] {i},5;{i},05"),
    ("", "[{t}] Wert: 2{i},5"),
    ("", "{i}100,1,{a},{b}\n{i}600,2,1{b},2{a}"),
    ("", "time_ms:{i}00\nx:{a}\ny:{b}"),
    ("", "{t:%Y,%m,%d,%H,%M,%S},{a}"),
    ("1710842330.0\n4.0\n", "{a}"),
    ("----- ActiGraph at 30 Hz\nStart Time 09:00:00\nStart Date 2024-03-19\n-----\n", "{a},{b},1"),
    ('#,"Date Time, GMT-04:00","Temp, °C (LGR S/N: 1)"\n', "{i},{t},{a}"),
    ("TOA5,Lab\nTIMESTAMP,RECORD,A\nTS,RN,V\n,,Avg\n", "{t},{i},{a}"),
    ("OutputRate:,10Hz\nPacketCounter,SampleTimeFine,A\n", "{i},{i}00000,{a}"),
    ("#datatype,string\n,result,table,_time,_value,_field\n", ",,0,{t},{a},x\n,,1,{t},{b},y"),
    ("time,node,a,b;\n", "{t},1,{a},{b};\n{t},2,{b},{a};"),
    ("start,end,sensor\n", "{t},{t:%F} 10:00:00,door"),
    ("time,device,value\n", "{t},1,True\n{t},2,False"),
)


def _generate_seeds() -> list[bytes]:
    values = np.random.default_rng(0).normal(5, 2, (14, 2)).round(2)
    rows = [{"i": i, "t": _START + timedelta(seconds=i), "a": a, "b": b} for i, (a, b) in enumerate(values)]
    texts = (header + "".join(template.format(**row) + "\n" for row in rows) for header, template in _LAYOUTS)
    return list(map(str.encode, texts))


def check_recording(data: bytes) -> None:
    source = open_recording(write_input_file(data))
    for block in source:
        assert isinstance(block, Readings)
        assert block.channels == source.metadata.channels
        assert np.isfinite(block.times).all(), "a time is not finite"


TARGETS = {"loggers": Target(_generate_seeds, check_recording)}

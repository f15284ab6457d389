import contextlib
import random

import pytest

from teasense_board import wiring


def parse_settings(text):
    return [vars(part) | {"line": 0} for part in wiring.parse_wiring(text)]


def test_missing_file_gives_default_wiring(tmp_path):
    parts = wiring.load_wiring(f"{tmp_path}/")
    assert [(part.kind, part.pin) for part in parts[:3]] == [("adc", 26), ("adc", 27), ("adc", 28)]
    assert parts[3].kind == "chip_temperature"


def test_driver_file_reserves_only_its_pins():
    parts = wiring.parse_wiring("My_Chip.py wrist address=0x48 sda=8 scl=9\ncounter.py pin=0\nversions.py")
    assert [(part.kind, part.pins) for part in parts] == [
        ("My_Chip.py", {8, 9}),
        ("counter.py", {0}),
        ("versions.py", set()),
    ]


def test_omitted_settings_are_derived():
    first, second, door = wiring.parse_wiring(
        "mpu6050\nbmp280 Outside sda=18 scl=19 address=0x77\ngpio pin=0"
    )
    assert (first.bus, first.sda, first.scl, first.addresses, first.rate_hz) == (0, 4, 5, (0x68, 0x69), 100)
    assert (second.bus, second.name, second.addresses, second.rate_hz) == (1, "Outside", (0x77,), 2)
    assert (door.pin, door.pull) == (0, "down")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffmpu6050 address=104\r\nadc light pin=26 rate=50\r\n",
        "# My board\n\nversion 1\n  MPU-6050 Address=0X68 # on the belt\rADC\tlight\tPIN=GP26 rate=50Hz",
        "Version = 1\nmpu6050: address = 0x68;\nadc, light, pin = GPIO26, rate = 50.0 Hz",
    ],
)
def test_syntax_variants_parse_identically(text):
    assert parse_settings(text) == parse_settings("mpu6050 address=0x68\nadc light pin=26")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dht22 pin=3", "dht22 is no part: choose from adc, bmp280"),
        ("adc light", "adc needs a pin"),
        ("adc light 27", "27 is not a setting"),
        ("adc desk lamp pin=27", "a name is one word"),
        ("adc pin=", "pin= is not a setting"),
        ("adc pin=3", "GP3 has no ADC"),
        ("adc pin=31", "GP31 is not a free pin"),
        ("gpio pin=25", "GP25 is not a free pin"),
        ("gpio pin=three", "pin must be a number"),
        ("gpio pin=3 pull=high", "pull is up, down or none"),
        ("gpio pin=3 pin=2", "pin is given twice"),
        ("gpio pin=3 speed=2", "no setting speed, only pin, pull, rate"),
        ("gpio pin=5", "GP5 is already used on line 1"),
        ("gpio pin=3 rate=0", "from 0.01 to 200 Hz"),
        ("gpio pin=3 rate=nan", "from 0.01 to 200 Hz"),
        ("gpio pin=3 rate=1,5", "5 is not a setting such as rate=0.5"),
        ("gpio " + "x" * 33 + " pin=3", "at most 32 printable"),
        ("bmp280 rate=50", "from 0.01 to 10 Hz"),
        ("bmp280 address=76", "0x76 or 0x77"),
        ("bmp280 sda=5 scl=4", "sda is an even pin"),
        ("bmp280 sda=8 scl=9", "line 1 uses the same I2C controller"),
        ("mpu6050 wrist address=0x69", "give each an address"),
        ("my-chip.py", "a driver's file name has only"),
        ("../chip.py", "a driver's file name has only"),
        ("main.py", "is none of app.py"),
        ("chip.py address=0x80", "from 0x08 to 0x77"),
        ("chip.py address=0x68", "give each an address"),
        ("chip.py address=0x48 pin=3", "a pin or an address"),
        ("chip.py pin=4", "GP4 is already used on line 1"),
        ("version 2", "flash a newer one"),
    ],
)
def test_error_names_line_number(line, message):
    with pytest.raises(ValueError, match=rf"^wiring\.txt, line 3: .*{message}"):
        wiring.parse_wiring(f"mpu6050\n\n{line}")


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"# nothing\n", "names no part"), ("adc".encode("utf-16"), "UTF-8"), (b"#" * 9000, "larger than")],
)
def test_unusable_file_is_rejected(tmp_path, data, message):
    (tmp_path / "wiring.txt").write_bytes(data)
    with pytest.raises(ValueError, match=message):
        wiring.load_wiring(f"{tmp_path}/")


def test_mutated_text_parses_or_raises_value_error():
    rng = random.Random(0)
    accepted_count = 0
    for _ in range(3000):
        characters = list("bmp280 b sda=4 scl=5 address=0x76\ngpio door pin=15 pull=up rate=0.5")
        characters[rng.randrange(len(characters))] = rng.choice(["", *"=# \n,-.09xé\0"])
        with contextlib.suppress(ValueError):
            assert all(
                0 < part.rate_hz <= 200 and part.pin >= 0 for part in wiring.parse_wiring("".join(characters))
            )
            accepted_count += 1
    assert 100 < accepted_count < 1500

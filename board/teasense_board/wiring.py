"""Reads wiring.txt, which names a part on each line, as in `adc light pin=26 rate=50`.

Pin numbers are those of a Raspberry Pi Pico's GP pins.
"""

FILE_NAME = "wiring.txt"
DRIVER_SUFFIX = ".py"  # A kind that ends so names a user's driver file.
VERSION = 1
MAX_FILE_SIZE = 8192  # Two hundred lines, where a Pico has 26 pins.
MAX_NAME_SIZE = 32  # Leaves room for a suffix such as _temperature within the protocol's 64.
MIN_RATE_HZ = 0.01
MAX_RATE_HZ = 200  # A tick may start 1 ms late and hold a microphone's burst of 2 ms.
DEFAULT_WIRING = (
    "adc adc0 pin=26 rate=100\nadc adc1 pin=27 rate=100\nadc adc2 pin=28 rate=100\nchip_temperature"
)

_ADC_PINS = (26, 27, 28)
_PINS = tuple(range(23)) + _ADC_PINS  # The others are wired inside the Pico.
_PULLS = ("up", "down", "none")
_REQUIRED = -1
_NO_PIN = -2
_ANY_ADDRESS = 0
# Each kind of part with its settings' defaults. The rates all divide 100.
_DEFAULTS_BY_KIND: "dict[str, dict[str, float | str]]" = {
    "adc": {"pin": _REQUIRED, "rate": 50},
    "gpio": {"pin": _REQUIRED, "pull": "down", "rate": 10},
    "microphone": {"pin": _REQUIRED, "rate": 10},
    "mpu6050": {"sda": 4, "scl": 5, "address": _ANY_ADDRESS, "rate": 100},
    "lsm6ds": {"sda": 4, "scl": 5, "address": _ANY_ADDRESS, "rate": 100},
    "bmp280": {"sda": 4, "scl": 5, "address": _ANY_ADDRESS, "rate": 2},
    "chip_temperature": {"rate": 1},
}
_DRIVER_DEFAULTS: "dict[str, float | str]" = {
    "pin": _NO_PIN,
    "sda": 4,
    "scl": 5,
    "address": _ANY_ADDRESS,
    "rate": 10,
}
_RESERVED_FILES = ("app.py", "boot.py", "main.py", "teasense_board.py")
_ADDRESSES = {"mpu6050": (0x68, 0x69), "lsm6ds": (0x6A, 0x6B), "bmp280": (0x76, 0x77)}
_MAX_RATES_HZ = {"microphone": 100, "bmp280": 10}  # A fifth of the CPU; as often as the chip measures.


class Part:
    """One line of the file. `name` may be empty, and settings that the kind lacks are unused."""

    def __init__(self, line: int, kind: str, name: str, settings: "dict[str, float | str]") -> None:
        self.line = line
        self.kind = kind
        self.name = name
        self.rate_hz = float(settings["rate"])
        self.pin = int(settings.get("pin", 0))
        self.pull = str(settings.get("pull", ""))
        self.sda = int(settings.get("sda", 0))
        self.scl = int(settings.get("scl", 0))
        address = int(settings.get("address", _ANY_ADDRESS))
        self.addresses = (address,) if address else _ADDRESSES.get(kind, ())
        self.bus = self.sda // 2 % 2
        self.pins = {self.sda, self.scl} if self.addresses else set()
        if settings.get("pin", _NO_PIN) != _NO_PIN:
            self.pins.add(self.pin)


def load_wiring(directory: str = "") -> list[Part]:
    """Parse the wiring file, or DEFAULT_WIRING if there is none. Raise ValueError with line and cause."""
    try:
        with open(directory + FILE_NAME, "rb") as file:
            data = file.read(MAX_FILE_SIZE + 1)
    except OSError:
        return parse_wiring(DEFAULT_WIRING)
    if len(data) > MAX_FILE_SIZE:
        raise ValueError(f"{FILE_NAME} is larger than {MAX_FILE_SIZE} bytes")
    try:
        return parse_wiring(data.decode())
    except UnicodeError:
        raise ValueError(f"{FILE_NAME} is not text: save it as UTF-8") from None


def parse_wiring(text: str) -> list[Part]:
    parts: list[Part] = []
    lines = text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    for line_number, line in enumerate(lines, 1):
        try:
            words = _split_words(line)
            if words and words[0].lower().startswith("version") and not words[0].endswith(DRIVER_SUFFIX):
                if "".join(words).lower().replace("=", "") != f"version{VERSION}":
                    raise ValueError(f"this firmware reads version {VERSION}: flash a newer one")
            elif words:
                part = _parse_part(line_number, words)
                for earlier in parts:
                    _check_conflict(earlier, part)
                parts.append(part)
        except ValueError as error:
            raise ValueError(f"{FILE_NAME}, line {line_number}: {error}") from None
    if not parts:
        raise ValueError(f"{FILE_NAME} names no part: add one, or remove the file")
    return parts


def _split_words(line: str) -> list[str]:
    """`ADC: light, pin = 26` splits like `ADC light pin=26`."""
    line = "=".join(side.strip() for side in line.split("#")[0].split("="))
    for separator in ",;:":
        line = line.replace(separator, " ")
    return [word for word in line.split() if word.lower() != "hz"]


def _parse_part(line: int, words: list[str]) -> Part:
    kind = _parse_kind(words.pop(0))
    name = words.pop(0) if words and "=" not in words[0] else ""
    if len(name) > MAX_NAME_SIZE or any(
        ord(character) < 0x20 or 0x7F <= ord(character) <= 0xA0 for character in name
    ):
        raise ValueError(f"a name has at most {MAX_NAME_SIZE} printable characters")
    settings = _parse_settings(kind, words)
    part = Part(line, kind, name, settings)
    if part.pin == _REQUIRED:
        raise ValueError(f"{kind} needs a pin, as in pin=26")
    if part.addresses and part.pin >= 0 and "pin" in settings:
        raise ValueError(f"{kind} takes a pin or an address, not both")
    if kind in ("adc", "microphone") and part.pin not in _ADC_PINS:
        raise ValueError(f"GP{part.pin} has no ADC: use 26, 27 or 28")
    if part.addresses and (part.sda % 2 or part.scl % 4 != part.sda % 4 + 1):
        raise ValueError("sda is an even pin and scl the next, as in sda=4 scl=5")
    return part


def _parse_kind(word: str) -> str:
    if word.endswith(DRIVER_SUFFIX):
        stem = word[: -len(DRIVER_SUFFIX)].replace("_", "a")
        is_module = stem[:1].isalpha() and all(c < "\x80" and (c.isalpha() or c.isdigit()) for c in stem)
        if not is_module or word in _RESERVED_FILES:
            raise ValueError(
                "a driver's file name has only ASCII letters, digits and _, "
                + f"and is none of {', '.join(_RESERVED_FILES)}"
            )
        return word
    kind = word.lower().replace("-", "")
    if kind not in _DEFAULTS_BY_KIND:
        kinds = ", ".join(sorted(_DEFAULTS_BY_KIND))
        raise ValueError(f"{kind} is no part: choose from {kinds}, or name a driver's file, as in {kind}.py")
    return kind


def _parse_settings(kind: str, words: list[str]) -> "dict[str, float | str]":
    defaults = _DEFAULTS_BY_KIND.get(kind, _DRIVER_DEFAULTS)
    overrides: dict[str, float | str] = {}
    for word in words:
        key, _, value = word.lower().partition("=")
        if not value:
            raise ValueError(f"{word} is not a setting such as rate=0.5, and a name is one word")
        if key not in defaults:
            raise ValueError(f"{kind} has no setting {key}, only {', '.join(sorted(defaults))}")
        if key in overrides:
            raise ValueError(f"{key} is given twice")
        overrides[key] = _parse_value(kind, key, value)
    return {key: overrides.get(key, default) for key, default in defaults.items()}


def _parse_value(kind: str, key: str, text: str) -> "float | str":
    if key == "pull":
        if text not in _PULLS:
            raise ValueError("pull is up, down or none")
        return text
    try:
        if key == "rate":
            value = float(text.replace("hz", ""))
        else:
            value = int(text.replace("gpio", "").replace("gp", ""), 16 if text.startswith("0x") else 10)
    except ValueError:
        raise ValueError(f"{key} must be a number, not {text}") from None
    if key == "rate":
        max_rate_hz = _MAX_RATES_HZ.get(kind, MAX_RATE_HZ)
        if not MIN_RATE_HZ <= value <= max_rate_hz:
            raise ValueError(f"the rate of {kind} is from {MIN_RATE_HZ} to {max_rate_hz} Hz")
    elif key == "address":
        if kind not in _ADDRESSES:
            if not 0x08 <= value <= 0x77:
                raise ValueError("an I2C address is from 0x08 to 0x77")
        elif value not in _ADDRESSES[kind]:
            raise ValueError(f"the address of {kind} is {' or '.join(map(hex, _ADDRESSES[kind]))}")
    elif value not in _PINS:
        raise ValueError(f"GP{value} is not a free pin: use the GP numbers 0 to 22 or 26 to 28")
    return value


def _check_conflict(earlier: Part, part: Part) -> None:
    if earlier.addresses and part.addresses and earlier.bus == part.bus:
        if earlier.pins != part.pins:
            raise ValueError(f"line {earlier.line} uses the same I2C controller: give both the same pins")
        if set(earlier.addresses) & set(part.addresses):
            raise ValueError(f"line {earlier.line} has the same chip: give each an address of its own")
    elif shared := earlier.pins & part.pins:
        raise ValueError(f"GP{min(shared)} is already used on line {earlier.line}")

"""Learning with no host and no pushed model, on the emulated Pico. `pytest -s` prints the figures."""

import re
import zlib
from pathlib import Path

import pytest

from heap import APP, read_heap_and_contexts
from standalone import SCENES, iterate_power_losses, play_scene, query_contexts, send_command
from streaming import EIGHT_CHANNELS
from teasense_board.storage import MAX_LABELS

MAX_HEAP = 98 * 1024
CONTEXT_APP = "def on_context(context): print('context', context)"


@pytest.fixture
def files(pico, firmware):
    pico.attach("mpu6050", 0x68)
    return firmware | {"wiring.txt": EIGHT_CHANNELS}


def teach_scene(pico, scene, name):
    """Return the seconds from the command until app.py gets the context."""
    play_scene(pico, scene)
    pico.read(6.2)
    start_s = pico.time_s
    pico.write(f"label {name}\n".encode())
    pico.read_until(f"context {name}\r\n".encode())
    return pico.time_s - start_s


def read_label_files(pico):
    return {name: data for name, data in pico.read_files().items() if name.startswith("teasense/")}


@pytest.mark.timeout(400)
def test_labels_take_effect_within_a_second_and_survive_a_reset(pico, files):
    pico.start(files | {"app.py": CONTEXT_APP})
    delays_s = [teach_scene(pico, scene, scene) for scene in SCENES]
    play_scene(pico, "walking")
    pico.start(files | read_label_files(pico) | {"app.py": APP})
    pico.sleep(5)
    before = pico.state
    play_scene(pico, "cycling")
    pico.sleep(6)
    load = pico.state.compute_load_since(before)
    heap_bytes, recognised = read_heap_and_contexts(pico)
    print(f"delays {[round(delay_s, 2) for delay_s in delays_s]} s, {load:.2%} of the CPU, heap {heap_bytes}")
    assert max(delays_s) < 1
    assert (recognised[0], recognised[-1]) == ("walking", "cycling")
    assert set(heap_bytes[1:]) == {heap_bytes[-1]}
    assert heap_bytes[-1] <= MAX_HEAP
    assert load <= 0.12


@pytest.mark.timeout(400)
@pytest.mark.parametrize(("context_count", "max_delay_s"), [(6, 1), (MAX_LABELS, 1.5)])
def test_last_label_of_a_full_board_takes_effect(pico, files, context_count, max_delay_s):
    pico.start(files | {"app.py": CONTEXT_APP})
    teach_scene(pico, "walking", "first")
    (label,) = read_label_files(pico).values()
    stored_files = {}
    for index in range(1, MAX_LABELS):
        data = label.replace(b" first\n", b" context %d\n" % (index % (context_count - 1)))
        stored_files[f"teasense/label-{index:04d}-{zlib.crc32(data):08x}"] = data
    pico.start(files | stored_files | {"app.py": CONTEXT_APP})
    pico.sleep(3)
    delay_s = teach_scene(pico, "driving", "last")
    print(f"{MAX_LABELS} labels of {context_count} contexts: {delay_s:.2f} s")
    assert delay_s < max_delay_s


@pytest.mark.timeout(900)
@pytest.mark.parametrize("command", ["label", "drop", "forget"])
def test_labels_are_atomic_under_power_loss(pico, files, command):
    pico.start(files | {"app.py": CONTEXT_APP})
    teach_scene(pico, "walking", "first")
    stored_files = read_label_files(pico)
    line, final_contexts = {
        "label": ("label second", "unknown, first, second"),
        "drop": ("drop " + min(stored_files).partition("label-")[2], "unknown, first"),
        "forget": ("forget first", "there is no model: give a label, or run teasense push"),
    }[command]
    pico.start(files | stored_files)
    outcomes = [
        query_contexts(pico).partition(": ")[2]
        for _ in iterate_power_losses(pico, pico.read_image(), 5 * (command == "label"), [line])
    ]
    assert len(outcomes) > 1
    assert outcomes == sorted(outcomes, key=["unknown, first", final_contexts].index)
    assert outcomes[-1] == final_contexts


def test_documented_app_labels_what_stays_unknown(pico, files):
    page = (Path(__file__).parents[1] / "docs/board.md").read_text("utf-8")
    app = next(code for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "add_label" in code)
    play_scene(pico, "walking")
    # The emulator has no pin interrupts, so a timer calls the button's handler, once the LED is on.
    timer = "import machine\nmachine.Timer(period=100, callback=lambda _: led.value() and on_press(button))"
    pico.start(files | {"app.py": app + timer})
    pico.sleep(4)
    assert not read_label_files(pico)
    pico.sleep(6)
    assert re.search(r"context walking .* labels waiting: 1$", send_command(pico, "status"))


def test_add_label_works_when_imported_later(pico, firmware):
    app = (
        CONTEXT_APP
        + """
def on_timer(_):
    from teasense_board import add_label
    add_label("late")
import machine
timer = machine.Timer(mode=machine.Timer.ONE_SHOT, period=4000, callback=on_timer)
"""
    )
    pico.start(firmware | {"app.py": app})
    assert pico.read_until(b"\r\n") == b"context late\r\n"

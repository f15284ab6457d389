"""From a Pico with nothing but MicroPython to one that recognises with no host."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest

import scenes
from board_time import VirtualTimeDaemon
from commands import run_teasense
from streaming import EIGHT_CHANNELS

STEP_S = 0.2
SCENE_S = 12
APP = "def on_context(context):\n    print('app:', context)"


def play_scene(pico, scene):
    pico.play_signals(
        scenes.generate_signals(scene, SCENE_S, seed=pico.state.boot_count + int(pico.time_s)),
        scenes.RATE_HZ,
        True,
    )


def advance_time(pico, daemon):
    daemon.set_time(pico.time_s + STEP_S)
    pico.sleep(STEP_S)


def stream_for(pico, daemon, duration_s):
    while not daemon.call("status")["connected"]:
        advance_time(pico, daemon)
    for _ in range(round(duration_s / STEP_S)):
        advance_time(pico, daemon)
        daemon.wait_until_drained()


def run_command(pico, daemon, *arguments):
    """Run a teasense command while board time advances."""
    with ThreadPoolExecutor() as pool:
        future = pool.submit(run_teasense, *arguments, "--profile", daemon.profile)
        pico.set_speed(1)
        while not future.done():
            daemon.set_time(pico.time_s)
            wait([future], timeout=0.02)
        pico.set_speed(0)
    return future.result()


@pytest.mark.timeout(600)
def test_new_board_reaches_standalone_recognition(pico, tmp_path):
    (tmp_path / "wiring.txt").write_text(EIGHT_CHANNELS)
    pico.attach("mpu6050", 0x68)
    pico.start({"app.py": APP})
    play_scene(pico, "desk")
    with VirtualTimeDaemon(tmp_path / "profile", pico.port) as daemon:
        daemon.wait_for_status(lambda _: True)
        assert "runs on" in run_command(pico, daemon, "flash", "--config", tmp_path / "wiring.txt")
        for scene in ("desk", "walking"):
            play_scene(pico, scene)
            stream_for(pico, daemon, SCENE_S)
            run_teasense("label", scene, "--last", "9", "--profile", daemon.profile)
        play_scene(pico, "desk")
        stream_for(pico, daemon, SCENE_S / 2)
        assert daemon.call("status")["context"] == "desk"
        run_command(pico, daemon, "push")
        stream_for(pico, daemon, 2)  # The daemon has reopened its port.
        daemon.stop()

    pico.power_cycle()
    for scene, context in [("walking", "walking"), ("desk", "desk"), ("drawer", "unknown"), ("desk", "desk")]:
        play_scene(pico, scene)
        app_lines = [line for line in pico.read(SCENE_S).decode().splitlines() if line.startswith("app:")]
        assert app_lines[-1:] == [f"app: {context}"]
        assert set(app_lines) <= {f"app: {context}", "app: unknown"}

    model = pico.read_files()["teasense/model.bin"]
    pico.close_port()
    pico.set_speed(1)
    run_teasense("flash", pico.port, "--profile", tmp_path / "profile")  # mpremote interrupts a busy board.
    assert pico.read_files()["teasense/model.bin"] == model
    pico.write(b"\ncontexts\n")
    assert b"walking" in pico.read_until(b"ok contexts") + pico.read_until(b"\r\n")

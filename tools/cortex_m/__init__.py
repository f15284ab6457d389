"""Builds an exported library into bare-metal firmware, and measures it on QEMU's Cortex-M4F."""

import struct
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from teasense.core.readings import Float32Array

PROGRAMS = "arm-none-eabi-gcc", "qemu-system-arm"
CPU_FLAGS = "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"
# As Arduino's cores build: for size, and without unused functions.
BUILD_FLAGS = "-Os", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections", "--specs=nano.specs"
INPUT_ADDRESS = 0x21000000
INSTRUCTIONS_PER_TICK = 40  # With `-icount shift=0` an instruction takes 1 ns, and SysTick runs at 25 MHz.
TIMEOUT_S = 100


@dataclass(frozen=True)
class EmulationResult:
    """Sizes are those of the whole firmware, with the C library and a few hundred bytes of test code."""

    sample_indices: list[int]  # of the sample that completed each decision
    contexts: list[str]
    flash_bytes: int
    ram_bytes: int  # static data and the deepest stack
    instructions_per_decision: float  # with the pushes of its samples


def run_on_emulator(
    source_directory: Path, values: Float32Array, flags: Sequence[str] = ()
) -> EmulationResult:
    """Push each row of `values` to the `teasense_model.h` API of the C files in `source_directory`."""
    package_directory = Path(__file__).parent
    with tempfile.TemporaryDirectory() as directory:

        def run_command(*command: str | Path) -> str:
            result = subprocess.run(
                command, cwd=directory, input="", capture_output=True, text=True, timeout=TIMEOUT_S
            )
            if result.returncode:
                raise RuntimeError(f"{command[0]} exited with status {result.returncode}: {result.stderr}")
            return result.stdout

        source_directory = source_directory.resolve()
        sources = package_directory / "firmware.c", *source_directory.glob("*.c")
        compiler = "arm-none-eabi-gcc", *CPU_FLAGS, *BUILD_FLAGS, *flags, f"-I{source_directory}"
        link_flags = "-nostartfiles", f"-T{package_directory / 'firmware.ld'}", "-lm"
        run_command(*compiler, *sources, *link_flags, "-o", "firmware.elf")
        text, data, bss = map(
            int, run_command("arm-none-eabi-size", "firmware.elf").splitlines()[1].split()[:3]
        )
        Path(directory, "input").write_bytes(struct.pack("<I", len(values)) + values.astype("<f4").tobytes())
        run_command(
            *("qemu-system-arm", "-machine", "mps2-an386", "-icount", "shift=0", "-kernel", "firmware.elf"),
            *("-display", "none", "-serial", "none", "-monitor", "none", "-nic", "none"),
            *("-chardev", "file,id=output,path=output", "-semihosting-config", "enable=on,chardev=output"),
            *("-device", f"loader,file=input,addr={INPUT_ADDRESS:#x},force-raw=on"),
        )
        *lines, summary = Path(directory, "output").read_text("utf-8").split("\n")
    tick_count, stack_bytes = (int(field, 16) for field in summary.split())
    decisions = [line.split(" ", 1) for line in lines]
    return EmulationResult(
        [int(index, 16) for index, _ in decisions],
        [context for _, context in decisions],
        text + data,
        data + bss + stack_bytes,
        tick_count * INSTRUCTIONS_PER_TICK / len(decisions),
    )

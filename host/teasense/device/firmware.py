"""The firmware's files as they are installed on a board, read from the Python package."""

import ast
import re
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path

import teasense_board

PACKAGE = "teasense_board"
MAIN_FILE = "main.py"
HOST_ONLY_FILE = "cpython.py"
# Numbered as in `sys.implementation._mpy` (MicroPython's py/persistentcode.h): the Pico's and the Pico 2's.
ARCHITECTURES = {4: "armv6m", 5: "armv7m", 6: "armv7em", 7: "armv7emsp", 8: "armv7emdp"}
OPTIMISATION = "-O3"  # Leaves out the line numbers, which the board would keep in its heap.


def read_sources() -> dict[str, bytes]:
    """Return the sources by path on the board. The package's copy of main.py identifies ours later."""
    directory = Path(teasense_board.__file__).parent
    paths = sorted(path for path in directory.rglob("*.py") if path.name != HOST_ONLY_FILE)
    files = {path.relative_to(directory.parent).as_posix(): path.read_bytes() for path in paths}
    return files | {MAIN_FILE: files[f"{PACKAGE}/{MAIN_FILE}"]}


def compile_firmware(mpy_abi: int) -> dict[str, bytes] | None:
    """Compile the firmware for `sys.implementation._mpy == mpy_abi`. Return None if that is unsupported."""
    architecture = ARCHITECTURES.get(mpy_abi >> 10 & 0xF)
    if not architecture or not find_spec("mpy_cross"):
        return None
    version, sub_version = mpy_abi & 0xFF, mpy_abi >> 8 & 3
    files = {}
    for name, source in read_sources().items():
        if Path(name).name == MAIN_FILE:
            files[name] = source
            continue
        name = name.removesuffix(".py") + ".mpy"
        code = _compile_module(name, source, architecture)
        # The header's third byte is 0 for plain bytecode. Native code needs the sub-version to match too.
        if code is None or code[1] != version or (code[2] and code[2] & 3 != sub_version):
            return None
        files[name] = code
    return files


def _compile_module(name: str, source: bytes, architecture: str) -> bytes | None:
    """The board keeps in its heap both a file's path and the source's name, unless they are the same."""
    import mpy_cross

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "module.py")
        path.write_bytes(_shorten_parameters(source if "/drivers/" in name else _minify_source(source)))
        try:
            exit_status = mpy_cross.run(
                f"-march={architecture}", OPTIMISATION, "-s", name, path, stdin=subprocess.DEVNULL
            ).wait()
        except OSError:  # The program does not run on this system.
            return None
        return None if exit_status else path.with_suffix(".mpy").read_bytes()


def _minify_source(source: bytes) -> bytes:
    """Remove names that the board would intern in its heap: CPython's imports, and private attributes' names.

    Methods keep theirs, for tracebacks. Not for drivers, whose subclasses' attributes would collide.
    """
    source = re.sub(
        rb'(?m)^if (sys.implementation.name != "micropython"|TYPE_CHECKING):', b"if False:", source
    )
    attributes = dict.fromkeys(re.findall(rb"\bself\.(_\w+)", source))
    for index, attribute in enumerate(name for name in attributes if b"def %b(" % name not in source):
        source = re.sub(rb"\bself\.%b\b" % attribute, b"self._%d" % index, source)
    return source


def _shorten_parameters(source: bytes) -> bytes:
    """Number the parameters, whose names the board interns too. Only those with defaults work as keywords."""
    tree = ast.parse(source)
    methods = [node for owner in tree.body if isinstance(owner, ast.ClassDef) for node in owner.body]
    for function in (*tree.body, *methods):
        if isinstance(function, ast.FunctionDef) and not function.args.defaults:
            names = {parameter.arg: f"_{index}" for index, parameter in enumerate(function.args.args)}
            for node in ast.walk(function):
                if isinstance(node, ast.Name):
                    node.id = names.get(node.id, node.id)
                elif isinstance(node, ast.arg):
                    node.arg = names.get(node.arg, node.arg)
    return ast.unparse(tree).encode()

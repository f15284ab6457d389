"""Compiles the kernel into `teasense._kernel`. The cdef is the header, without its preprocessor lines."""

import re
import sys
from pathlib import Path

from cffi import FFI

HERE = Path("csrc")

# The compiler may not fuse multiplies and adds on its own: it could choose differently in two copies of a
# loop, and results would then depend on how the input is cut into blocks. MSVC does not by default.
# Nothing reads errno or the exception flags, and keeping them right would stop loops from being vectorised.
GCC_FLAGS = ["-O3", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
FLAGS = [] if sys.platform == "win32" else GCC_FLAGS

builder = FFI()
builder.cdef(re.sub(r"(?m)^#.*$", "", (HERE / "teasense.h").read_text(encoding="utf-8")))
builder.set_source(
    "teasense._kernel",
    '#include "teasense.h"',
    sources=sorted(path.as_posix() for path in HERE.glob("*.c")),
    depends=sorted(path.as_posix() for path in HERE.glob("*.h")),
    include_dirs=[HERE.as_posix()],
    extra_compile_args=FLAGS,
    libraries=[] if sys.platform == "win32" else ["m"],
)

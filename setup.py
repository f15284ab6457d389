"""Only what pyproject.toml cannot say: a cffi extension on the stable ABI, whose sources also ship."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithKernelSources(build_py):
    """Copies the C sources into the package, for `teasense export arduino`."""

    def run(self) -> None:
        super().run()
        destination = Path(self.build_lib, "teasense/export/arduino/csrc")
        shutil.rmtree(destination, ignore_errors=True)
        shutil.copytree("csrc", destination, ignore=shutil.ignore_patterns("*.py", "__pycache__", "*.o"))


setup(
    cffi_modules=["csrc/build.py:builder"],
    cmdclass={"build_py": BuildWithKernelSources},
    options={"bdist_wheel": {"py_limited_api": "cp315"}},
)

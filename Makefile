# Needs only Python 3.15 or later, make and a C compiler. Everything else is installed into $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# atheris has no build for Python 3.15, so `make fuzz` needs 3.14 too, and has a separate environment.
FUZZ_PYTHON ?= python3.14
FUZZ_VENV := $(VENV)/fuzz
# numba, which a benchmark peer needs, downgrades NumPy, so `make bench` has a separate environment too.
BENCH_VENV ?= $(VENV)/bench

# The folder itself is listed so that removing a file also rebuilds.
INPUTS := csrc $(wildcard csrc/*.c csrc/*.h) csrc/build.py setup.py pyproject.toml
WARNINGS := -std=c11 -O2 -Wall -Wextra -Wpedantic -Wshadow -Wvla -Wstrict-prototypes -Werror
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
SANITIZED := build/sanitized
STUBS_VERSION := 1.29
STUBS := $(VENV)/micropython-stubs-$(STUBS_VERSION)

# Python is not built with ASan, so its runtime has to be loaded ahead of the interpreter.
ifeq ($(shell uname),Darwin)
PRELOAD = DYLD_INSERT_LIBRARIES=$(shell $(CC) -print-file-name=libclang_rt.asan_osx_dynamic.dylib)
else
PRELOAD = LD_PRELOAD=$(shell $(CC) -print-file-name=libasan.so)
endif
# Leaks are not looked for: the kernel never allocates, and Python does not free everything at exit.
RUN_SANITIZED = PYTHONPATH=$(SANITIZED)/lib PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 $(PRELOAD) $(BIN)/python

.PHONY: demo test lint board-types warnings pytest sanitize fuzz run-fuzzers sanitized hil hil-if-possible bench clean

demo: $(VENV)/installed
	$(BIN)/teasense demo

test: lint warnings pytest sanitize hil-if-possible

lint: $(VENV)/installed-dev board-types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# MicroPython's stubs take the place of CPython's standard library, so they are installed apart.
board-types: $(VENV)/installed-dev $(STUBS)/stdlib
	MYPYPATH=$(STUBS) $(BIN)/mypy --config-file hil/board-mypy.ini --custom-typeshed-dir $(STUBS)

$(STUBS)/stdlib: | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --target $(STUBS) 'micropython-rp2-rpi_pico-stubs==$(STUBS_VERSION).*'

warnings:
	for source in csrc/*.c; do $(CC) $(WARNINGS) -c $$source -o /dev/null || exit 1; done

pytest: $(VENV)/installed-dev
	$(BIN)/python -m pytest -n 2 --dist loadgroup

# On the emulated Pico, or on a physical one, which it flashes: make hil PORT=/dev/ttyACM0
# A PORT in the environment is some other program's, so only one on the command line counts.
hil: $(VENV)/installed-dev
ifeq ($(origin PORT),command line)
	$(BIN)/python -m pytest hil --port=$(PORT)
else
	$(BIN)/python hil/pico/build.py
	$(BIN)/python -m pytest hil
endif

# The build says why it failed, which only CI takes for a fault.
hil-if-possible: $(VENV)/installed-dev
	if $(BIN)/python hil/pico/build.py; then $(BIN)/python -m pytest hil; \
	else echo "Of hil/, only the replays are run."; test -z "$(CI)" && $(BIN)/python -m pytest hil/test_replays.py; fi

# --capture=sys lets a sanitizer's report through, which would otherwise die with the process.
sanitize: sanitized
	$(RUN_SANITIZED) -m pytest --capture=sys tests/kernel tests/learning

# Some targets alone, or for longer: make fuzz TARGETS="frames kernel" FUZZ_SECONDS=600
FUZZ_SECONDS ?= 30
fuzz: $(FUZZ_VENV)/installed
	$(MAKE) --no-print-directory run-fuzzers BIN=$(FUZZ_VENV)/bin BUILD_ENVIRONMENT=$< SANITIZED=$(SANITIZED)-fuzz

run-fuzzers: sanitized
	$(RUN_SANITIZED) -m tools.fuzz $(TARGETS) --seconds $(FUZZ_SECONDS)

sanitized: $(SANITIZED)/compiled
	$(BIN)/python setup.py -q build_py --force --build-lib $(SANITIZED)/lib
	$(RUN_SANITIZED) -c "from teasense import _kernel; assert 'sanitized' in _kernel.__file__, _kernel.__file__"

BUILD_ENVIRONMENT := $(VENV)/installed-dev
$(SANITIZED)/compiled: $(INPUTS) Makefile | $(BUILD_ENVIRONMENT)
	CFLAGS="-g1 $(SANITIZE)" LDFLAGS="$(SANITIZE)" \
		$(BIN)/python setup.py -q build_ext --force --build-lib $(SANITIZED)/lib --build-temp $(SANITIZED)/temp
	touch $@

# One area alone: make bench AREAS=som. The areas annotate, daemon, mqtt, page and year run only when named.
bench: $(BENCH_VENV)/installed
	$(BENCH_VENV)/bin/python -m tools.bench $(AREAS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: $(INPUTS) | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/installed-dev: $(INPUTS) | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@ $(VENV)/installed

$(BENCH_VENV)/installed: $(INPUTS)
	$(PYTHON) -m venv $(BENCH_VENV)
	$(BENCH_VENV)/bin/pip install --quiet --disable-pip-version-check --editable '.[bench]'
	$(BENCH_VENV)/bin/pip install --quiet --disable-pip-version-check --no-warn-conflicts --group numba-peers
	touch $@

# The package requires Python 3.15, so only its dependencies are installed. The fuzzers import the sanitized build.
$(FUZZ_VENV)/installed: pyproject.toml
	$(FUZZ_PYTHON) -m venv $(FUZZ_VENV)
	$(FUZZ_VENV)/bin/python tools/fuzz/requirements.py >$(FUZZ_VENV)/requirements.txt
	$(FUZZ_VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $(FUZZ_VENV)/requirements.txt
	touch $@

clean:
	rm -rf build dist *.egg-info $(VENV)/installed* $(FUZZ_VENV)/installed $(BENCH_VENV)/installed host/teasense/_kernel*.so

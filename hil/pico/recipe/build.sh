#!/bin/sh
# Builds the parts of the emulated Pico in the current directory, from Debian's source packages and from npm:
# micropython.bin, rom.bin and node_modules. The system's apt state is only read.
set -eu
RECIPE=$(cd "$(dirname "$0")" && pwd)
MICROPYTHON_SUITE=forky # The Debian release with the newest MicroPython.
SDK_SUITE=trixie # It has Pico SDK 2.1.1.
JOBS=$(nproc)
OUT=$PWD
WORK=$OUT/work

fetch_sources() {
    mkdir -p apt/lists/partial apt/cache/archives/partial apt/parts
    release=$(. /etc/os-release && echo "$VERSION_CODENAME")
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $release" | head -n 1)
    for suite in $MICROPYTHON_SUITE $SDK_SUITE; do
        echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
    done >apt/sources.list
    set -- -qq -o Dir::Etc::sourcelist="$WORK/apt/sources.list" -o Dir::Etc::sourceparts="$WORK/apt/parts" \
        -o Dir::State::lists="$WORK/apt/lists" -o Dir::Cache="$WORK/apt/cache"
    apt-get "$@" update
    apt-get "$@" source micropython/$MICROPYTHON_SUITE pico-sdk/$SDK_SUITE tinyusb/$SDK_SUITE
    mv micropython-*/ micropython
}

# Debian strips the submodules. Two are packaged apart; the rest are TLS and drivers that we do not use.
restore_submodules() {
    cp -a pico-sdk-*/. micropython/lib/pico-sdk/
    cp -a tinyusb-*/. micropython/lib/tinyusb/
    touch micropython/lib/micropython-lib/README.md
    port=micropython/ports/rp2
    sed -i -e '/micropy_lib_mbedtls/d' -e '/mbedtls\/mbedtls_port.c/d' \
        -e 's/set(MICROPY_SSL_MBEDTLS ON)/set(MICROPY_SSL_MBEDTLS OFF)/' $port/CMakeLists.txt
    sed -i -E 's/(define MICROPY_(SSL_MBEDTLS|PY_HASHLIB_SHA1|PY_CRYPTOLIB) +)\(1\)/\1(0)/' $port/mpconfigport.h
    sed -i '/^require/d' $port/boards/manifest.py
}

build_micropython() {
    make -s -j"$JOBS" -C micropython/mpy-cross
    # Without PICO_NO_PICOTOOL, cmake would clone picotool.
    cmake -S micropython/ports/rp2 -B rp2 -DMICROPY_BOARD=RPI_PICO -DPICO_NO_PICOTOOL=1 -DPICO_BUILD_DOCS=0
    make -s -j"$JOBS" -C rp2
    arm-none-eabi-objcopy -O binary rp2/firmware.elf "$OUT/micropython.bin"
    cp rp2/firmware.elf "$OUT/micropython.elf"
}

build_rom() {
    arm-none-eabi-gcc -mcpu=cortex-m0plus -mthumb -O2 -nostartfiles -T "$RECIPE/rom.ld" "$RECIPE/rom.c" -o rom.elf
    arm-none-eabi-objcopy -O binary rom.elf "$OUT/rom.bin"
}

unset MAKEFLAGS MFLAGS MAKELEVEL # The variables of a make that runs us are not meant for these builds.
cp "$RECIPE/package.json" "$OUT"
npm install --prefix "$OUT" --no-audit --no-fund --ignore-scripts --engine-strict
rm -rf "$WORK"
mkdir "$WORK"
cd "$WORK"
build_rom
fetch_sources
restore_submodules
build_micropython
cd "$OUT"
rm -rf "$WORK"

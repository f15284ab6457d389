#!/bin/sh
# Installs the Home Assistant that tests/home_assistant drives, into the user's cache directory (about 1 GB).
# Home Assistant runs on Python 3.14, so it has a separate environment.
set -eu
version=2026.12.4
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/teasense/home-assistant
[ "$(cat "$prefix/installed" 2>/dev/null)" != "$version" ] || exit 0

rm -rf "$prefix"
if python3.14 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 14, 2))' 2>/dev/null; then
    python3.14 -m venv "$prefix"
else
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge python=3.14 pip
fi
python=$prefix/bin/python
"$python" -m pip install --quiet --disable-pip-version-check uv
"$python" -m uv pip install --quiet --no-cache --python "$python" "homeassistant==$version"
"$python" -I "$(dirname "$0")/requirements.py" >"$prefix/requirements.txt"
"$python" -m uv pip install --quiet --no-cache --python "$python" --requirement "$prefix/requirements.txt"
echo "$version" >"$prefix/installed"

"""Self-contained HTML pages: data, style and ES modules in one file that can load nothing else."""

import base64
import hashlib
import html
import json
import re
import secrets
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from teasense.core.atomic_file import has_content, write_atomically
from teasense.core.errors import TeasenseError

_IMPORT_PATTERN = re.compile(r'^import [^;]* from "(\w+)";', re.MULTILINE)
_FIGURES_TAG = b'<script type="application/json" id="figures">'
_PAGE_STYLES = {"routine": ["routine.css"]}  # By entry module, in addition to pages.css.
_TEMPLATE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style nonce="{nonce}">{style}</style>
</head>
<body>
<main><h1>{title}</h1><noscript>Allow JavaScript to see this page.</noscript></main>
<script type="application/json" id="figures">{data}</script>
<script type="importmap" nonce="{nonce}">{import_map}</script>
<script type="module" nonce="{nonce}">{script}</script>
</body>
</html>
"""


def render_live_page() -> str:
    """Render the live page. It embeds no data, and calls the daemon that served it."""
    return render_page("teasense", {}, "live", connect_source="'self'", nonce=secrets.token_hex())


def render_page(
    title: str, figures: Mapping[str, Any], entry_module: str, connect_source: str = "'none'", nonce: str = ""
) -> str:
    """Render a page that runs `assets/{entry_module}.js`, with its imports inlined as data URLs.

    Imported modules inherit the nonce, so the policy need not allow `data:` scripts. The default nonce is
    a hash of the content: the page is reproducible, and the content cannot contain its own hash.
    """
    data = _encode_json(figures).replace("<", r"\u003c")  # Only "<" can end a script element.
    script = _read_asset(f"{entry_module}.js")
    nonce = nonce or hashlib.sha256((title + data).encode()).hexdigest()
    policy = (
        f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; "
        f"connect-src {connect_source}; base-uri 'none'; form-action 'none'; "
        "require-trusted-types-for 'script'"
    )
    style = "".join(map(_read_asset, ["pages.css", "viewer.css", *_PAGE_STYLES.get(entry_module, ())]))
    assets = {"style": style, "script": script, "import_map": _build_import_map(script)}
    return _TEMPLATE.format(policy=policy, nonce=nonce, title=html.escape(title), data=data, **assets)


def write_page(path: Path, title: str, figures: Mapping[str, Any], entry_module: str) -> None:
    """Write the page, or only `figures` for a .json path, readable by the owner. Replace only a report."""
    suffix = path.suffix.lower()
    if suffix not in (".html", ".htm", ".json"):
        raise TeasenseError("a report's name must end in .html or .json", path)
    text = _encode_json(figures) + "\n" if suffix == ".json" else render_page(title, figures, entry_module)
    try:
        if has_content(path) and not _is_report(path.read_bytes(), figures):
            raise TeasenseError("exists and is not a report of this type: choose another name", path)
        write_atomically(path, text.encode())
    except OSError as error:
        raise TeasenseError(f"cannot write the report: {error.strerror}", path) from None


def _read_asset(name: str) -> str:
    return (files("teasense.web") / "assets" / name).read_text(encoding="utf-8")


def _build_import_map(script: str) -> str:
    """Return the JSON import map of all modules that `script` imports, directly or indirectly."""
    urls, pending = {}, _IMPORT_PATTERN.findall(script)
    while pending:
        if (name := pending.pop()) not in urls:
            source = _read_asset(f"{name}.js")
            urls[name] = f"data:text/javascript;base64,{base64.b64encode(source.encode()).decode()}"
            pending += _IMPORT_PATTERN.findall(source)
    return json.dumps({"imports": urls})


def _is_report(content: bytes, figures: Mapping[str, Any]) -> bool:
    """Detect a rendered page, or JSON with most keys of `figures` (keys can differ between versions)."""
    if content.startswith(b"<!doctype html>"):
        return _FIGURES_TAG in content
    try:
        keys = json.loads(content).keys()
    except ValueError, AttributeError, RecursionError:
        return False
    return 2 * len(keys & figures.keys()) > len(keys | figures.keys())


def _encode_json(figures: Mapping[str, Any]) -> str:
    return json.dumps(figures, separators=(",", ":"), allow_nan=False)

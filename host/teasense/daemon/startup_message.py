"""The addresses that the daemon prints at start-up. Only a terminal gets their tokens."""

__lazy_modules__ = ["segno"]

import io
import logging
import shlex
import sys
from pathlib import Path
from urllib.parse import urlsplit

import segno

from teasense.daemon.http_server import Urls

QUIET_ZONE_MODULES = 2
_WHITE_ON_BLACK, _RESET = "\x1b[97;40m", "\x1b[0m"  # segno draws the light modules, whatever the theme.

log = logging.getLogger("teasense")


def log_startup(profile_directory: Path, urls: Urls, is_listening: bool) -> None:
    profile_option = f"--profile {shlex.quote(str(profile_directory))}"
    log.info("Running. Teach it on its page, or with `teasense console %s`. Ctrl-C stops it.", profile_option)
    _log_url("The live page", urls.page, profile_option, has_qr_code=is_listening and not urls.push)
    if urls.push:
        _log_url("Sensor Logger's push URL", urls.push, profile_option, has_qr_code=True)
        if not is_listening:
            log.info(
                "Only this computer can reach that URL. For a phone on your network, add --listen 0.0.0.0"
            )


def _log_url(title: str, url: str, profile_option: str, has_qr_code: bool) -> None:
    if not sys.stderr.isatty():  # A file, a pipe or the journal is a log, which others may read.
        log.info("%s: on %s, see `teasense status %s`", title, urlsplit(url).netloc, profile_option)
        return
    log.info("%s: %s", title, url)
    if has_qr_code:
        segno.make(url, micro=False).terminal(text := io.StringIO(), QUIET_ZONE_MODULES, compact=True)
        log.info("%s", "\n".join(f"{_WHITE_ON_BLACK}{line}{_RESET}" for line in text.getvalue().splitlines()))

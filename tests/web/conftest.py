import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from tests.support.daemon_rig import TIMEOUT_S

expect.set_options(timeout=1000 * TIMEOUT_S)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A page that fails the test on a script error or a native dialog, which only injected markup opens."""
    errors, page = [], browser.new_page(viewport={"width": 1280, "height": 900})
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("dialog", lambda dialog: errors.append(dialog.message) or dialog.dismiss())
    yield page
    page.context.close()
    assert errors == []

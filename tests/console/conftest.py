import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.serve.conftest import gateway, reviewer, serving, tenant  # noqa: F401
from tests.support.scripted_judge import score_by_marker
from tests.support.server import bearer

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright runs, its thread can start no other event loop."""
    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "Chromium is missing: apt-get install chromium"
        )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def server(browser, request, tmp_path_factory):
    with serving("embedded", request, tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def judge(server):
    yield server.judge
    server.judge.script = score_by_marker


@pytest.fixture
def visit(browser, server, tenant):  # noqa: F811
    """Opens the console for one person. Any error in a page fails the test, CSP violations included.

    The browser also logs each request that is refused, so a test lists the statuses that it provokes.
    """
    errors = []

    def open_page(name="ana", role="reviewer", at="", refused=(), tenant=tenant):
        page = contexts.enter_context(browser.new_context()).new_page()

        def log(message):
            if message.type == "error" and not any(f"status of {each}" in message.text for each in refused):
                errors.append(message.text)

        page.on("console", log)
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.home = f"http://127.0.0.1:{server.port}/"
        page.token = bearer(name or "nobody", role, tenant)["Authorization"].split()[1]
        page.goto(page.home + (f"#token={page.token}" if name else ""))
        expect(page.get_by_role("heading", level=1)).to_be_visible()
        if at:
            page.goto(f"{page.home}#/{at}")
        return page

    with ExitStack() as contexts:
        yield open_page
    assert errors == []

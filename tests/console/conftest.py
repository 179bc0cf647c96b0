import os
import re
import shutil
import uuid

import pytest

from tests.conftest import needs
from tests.console.proxy import Proxy

UNUSED_FEATURES = [
    # Chromium would render its address bar's pop-ups and start a spare process for every page that a test opens.
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "PreloadTopChromeWebUI", "SpareRendererForSitePerProcess"),
    # This list takes the place of Playwright's own, which keeps the browser steady and off the network.
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "PaintHolding", "HttpsUpgrades"),
    *("HttpsFirstBalancedModeAutoEnable", "ThirdPartyStoragePartitioning", "AvoidCorsURLLoaderRestartOnRedirect"),
    *("LensOverlay", "MediaRouter", "OptimizationHints", "NetworkTimeServiceQuerying", "AimEnabled"),
    "PreconnectToSearch",
]
FLAGS = [
    f"--disable-features={','.join(UNUSED_FEATURES)}",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MS = 90_000


def start_browser(playwright):
    if os.environ.get("VICINO_BROWSER") == "firefox":
        firefox = needs(shutil.which("firefox-esr") or shutil.which("firefox"), "Firefox")
        # This channel drives an ordinary Firefox, by WebDriver BiDi, and not Playwright's own build. It cannot
        # emulate a page's colour scheme, so the whole browser gets the dark one, which a test asks for.
        dark = {"ui.systemUsesDarkTheme": 1}
        return playwright.firefox.launch(channel="moz-firefox", executable_path=firefox, firefox_user_prefs=dark)
    chromium = needs(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    return playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture(scope="package")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        launched = start_browser(playwright)
        yield launched
        launched.close()


@pytest.fixture
def fresh(server):
    """A dataset that does not exist yet."""
    dataset = server.dataset(f"u{uuid.uuid4().hex[:12]}")
    yield dataset
    server.http.delete(dataset.path)


@pytest.fixture
def proxy(server):
    """List it before `visit`, so that the pages close first. Otherwise their polls may meet a closing proxy."""
    started = Proxy(server)
    yield started
    started.close()


@pytest.fixture
def visit(browser, server, launch):
    """Opens a page. An error in the browser's log, a policy violation or a request elsewhere fails the test.

    Chromium logs every refused request as an error, so `refusals` lists the statuses that a test provokes, and
    "lost" stands for a request that gets no reply. It asks for `launch` so that its pages close before those servers.
    """
    contexts, faults = [], []

    def open_page(path, on=server, refusals=(), **options):
        def check_message(message):
            status = re.search(r"responded with a status of (\d+)", message.text)
            refusal = int(status[1]) if status else "lost" if "net::ERR_" in message.text else None
            if message.type == "error" and refusal not in refusals:
                faults.append(message.text)

        def check_request(route):
            faults.append(f"a request left the server: {route.request.url}")
            route.abort()

        contexts.append(browser.new_context(**{"viewport": {"width": 1280, "height": 900}} | options))
        contexts[-1].route(re.compile(f"^(?!{re.escape(on.url)}/)"), check_request)
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.add_init_script("addEventListener('securitypolicyviolation', (e) => console.error(e.violatedDirective))")
        page.on("console", check_message)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.goto(on.url + path)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []

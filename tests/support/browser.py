"""Launches headless Chromium, which must be on PATH."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
TIMEOUT_MS = 120_000
"""Playwright's default of five seconds is too short on a machine under load."""


@contextmanager
def launch_chromium():
    """Launch headless Chromium, and yield the Playwright browser."""
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=flags)

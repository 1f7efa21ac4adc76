"""Runs `ropewalk ui` as a process, and opens it in Chromium."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def serving(*words):
    """The link that the viewer prints."""
    command = [sys.executable, "-m", "ropewalk", "ui", "--no-open", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


@contextmanager
def chromium():
    """The browser that is on PATH."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)

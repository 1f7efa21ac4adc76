"""The viewer in Chromium: keystrokes on a large history, and a very long session."""

import random
import statistics
import time
from pathlib import Path
from typing import Any

from viewer_rig import chromium, serving

import ropewalk
from benchmarks.harness import ROPEWALK, ms, percentile, process_ms, row, scratch
from benchmarks.histories import claude_history
from ropewalk.events import Event, Session
from ropewalk.web.api import Api

_HISTORY_BYTES, _EVENTS = 650_000_000, 10_000
_QUERIES = ("connection timeout", "shadow branch", "why did the test fail?", "cache_size", "go.mod")

# From the key's own time to the frame after the one that shows its results.
_NEXT_RESULTS = """() => { window.measured = new Promise((resolve) => {
  addEventListener("keydown", (key) => {
    const watcher = new MutationObserver(() => {
      watcher.disconnect();
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - key.timeStamp)));
    });
    watcher.observe(document.querySelector(".results"), { childList: true });
  }, { once: true });
}) }"""
_SCROLL = """async () => {
  const frames = [];
  for (let last = await new Promise(requestAnimationFrame); frames.length < 400; ) {
    scrollBy(0, 100);
    const now = await new Promise(requestAnimationFrame);
    frames.push(now - last);
    last = now;
  }
  return frames;
}"""


def main() -> None:
    with scratch() as home:
        size = claude_history(home, round(_HISTORY_BYTES / claude_history(home)))
        process_ms([ROPEWALK, "index"])
        _command(f"`stats` on {size / 1e6:.0f} MB", "stats")
        _search_cpu()
        archive = ropewalk.Archive()
        _command("`inspect` of the newest session", "inspect", archive.sessions()[0].id)
        _record_long_session(home)
        _command("`inspect` of 10,000 events, all in the window", "inspect", "long")
        started = time.perf_counter()
        with serving() as link:
            row("`ui` prints its link", f"{(time.perf_counter() - started) * 1000:.0f} ms")
            _browse(link, size)


def _command(measure: str, *words: str) -> None:
    first, again = (process_ms([ROPEWALK, *words]) for _ in range(2))
    row(f"{measure}, first / again", f"{first:.0f} / {again:.0f} ms")


def _browse(link: str, size: int) -> None:
    with chromium() as browser:
        page = browser.new_page(base_url=link.partition("/#")[0])
        page.goto(link)
        _keystrokes(page, size)
        _long_session(page)
        shows = {"/": ".result", "/stats": ".tile", "/brief": ".brief", "/facts": ".fact"}
        for path, selector in shows.items():
            row(f"the page {path}, at its first visit", f"{_open(page, path, selector):.0f} ms")


def _open(page: Any, path: str, selector: str) -> float:
    return ms(lambda: (page.goto(path), page.wait_for_selector(selector)))


def _record_long_session(home: Path) -> None:
    """Real events of many sessions, end to end."""
    archive, events = ropewalk.Archive(), list[Event]()
    sessions = iter(archive.sessions())
    while len(events) < _EVENTS:
        session = next(sessions)
        events += (
            event._replace(id=f"{session.id}/{event.id}", turn=f"{session.id}/{event.turn}")
            for event in archive.store.events(session.id, "")
        )
    archive.record(Session("long", "library", cwd=str(home)), events[:_EVENTS])


def _search_cpu() -> None:
    """The server's part of a keystroke, in a measure that other load does not change."""
    api, times = Api(ropewalk.Archive(), live=False), []
    for query in _QUERIES:
        for end in range(len(query)):
            start = time.process_time()
            api.search(query[: end + 1])
            times.append((time.process_time() - start) * 1000)
    row("a keystroke's search, CPU time", _spread(times))


def _keystrokes(page: Any, size: int) -> None:
    times = []
    for query in _QUERIES:
        page.goto("/")
        page.wait_for_selector(".result")
        for key in query:
            page.evaluate(_NEXT_RESULTS)
            page.keyboard.type(key)
            times.append(page.evaluate("() => window.measured"))
    row(f"{len(times)} keystrokes to results, {size / 1e6:.0f} MB", _spread(times), "100 ms")


def _long_session(page: Any) -> None:
    row("10,000 events: first rows", f"{_open(page, '/session/long', '[data-ref]'):.0f} ms")
    page.wait_for_selector(".figure")
    row("10,000 events: a frame, scrolling 100 px each", _spread(page.evaluate(_SCROLL)), "smooth")
    events = ropewalk.Archive().store.events("long")
    calls = random.Random(1).sample([event for event in events if event.kind == "call"], 5)
    times = [_open(page, f"/ref/{call.ref}", ".target") for call in calls]
    row("10,000 events: a ref's URL to its event", f"median {statistics.median(times):.0f} ms")


def _spread(times: list[float]) -> str:
    figures = (statistics.median(times), percentile(times, 0.95), max(times))
    return "p50 {:.0f}, p95 {:.0f}, max {:.0f} ms".format(*figures)


if __name__ == "__main__":
    main()

// A session: its window over time, its transcript, and what fills the window now.

import { get } from "./api.js";
import { stack, windowChart } from "./charts.js";
import { address, card, empty, fill, h, meta, worded } from "./dom.js";
import { moment, number, percent, short, tallies, titleOf } from "./format.js";
import { about } from "./search.js";
import { mark, transcript } from "./transcript.js";

export async function sessionPage({ id, ref, query }) {
  const outline = await get("session", { id, ref });
  const { session, counts, prompts } = outline;
  const list = transcript(session, "", outline.rows);
  const chart = outline.points.length > 1 && windowChart(outline, jump);
  const strip = h(".strip", chart);
  const readingLine = () => strip.getBoundingClientRect().bottom + 24;
  const links = prompts.map(({ row, label, ref }) =>
    h("a", { href: `/ref/${ref}`, onclick: (event) => visit(event, row) }, label || "(an image)"),
  );
  let current = 0;

  async function jump(row) {
    current = row;
    await bring(await list.reach(row));
  }

  function visit(event, row) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.replaceState(null, "", event.target.href);
    jump(row);
  }

  // Chunks take their true height only once they are on screen, so aim again.
  async function bring(element, place = element) {
    element?.closest(".chunk").classList.add("visited");
    for (let tries = 0; element && tries < 3; tries++) {
      const top = element.getBoundingClientRect().top;
      const deep = place.getBoundingClientRect().top - top > innerHeight / 2;
      scrollBy(
        0,
        (deep ? place.getBoundingClientRect().top - innerHeight / 4 : top) - readingLine() + 12,
      );
      await new Promise(requestAnimationFrame);
    }
    (element?.querySelector("summary") ?? element)?.focus({ preventScroll: true });
  }

  async function openRef([row, inner]) {
    let element = await list.reach(row);
    if (inner !== undefined) {
      await element.unfold();
      element = await element.rows.reach(inner);
    }
    const words = query.mark?.split("\n").filter(Boolean) ?? [];
    await element.unfold?.();
    if (words.length && !mark(element, words)) await element.unfold?.(true);
    element.classList.add("target");
    await bring(element, mark(element, words));
  }

  function scrolled() {
    if (!list.isConnected) return removeEventListener("scroll", scrolled);
    const headless = heading.getBoundingClientRect().top < 0;
    document.getElementById("where").textContent = headless ? titleOf(session) : "";
    const row = list.rowAt(readingLine());
    const atEnd = scrollY + innerHeight >= document.documentElement.scrollHeight - 2;
    current = atEnd ? Math.max(row, current) : row;
    if (chart) chart.moveTo(current);
    const at = prompts.findLastIndex((prompt) => prompt.row <= current);
    if (links[at]?.matches(".current")) return;
    aside.querySelector(".current")?.classList.remove("current");
    if (!links[at]) return;
    links[at].classList.add("current");
    links[at].parentElement.scrollTop = links[at].offsetTop - 80;
  }

  const stepper = (key, label, find) =>
    h("button.link", { "data-key": key, onclick: () => find() && jump(find().row) }, label);
  const now = card("In the window now", h("p.aside", "Measuring…"));
  const aside = h(
    "aside",
    counts && now,
    prompts.length > 0 &&
      card(
        [
          "Prompts",
          stepper("p", "Previous", () => prompts.findLast(({ row }) => row < current)),
          stepper("n", "Next", () => prompts.find(({ row }) => row > current)),
        ],
        h("nav.prompts", { "aria-label": "Prompts" }, links),
      ),
  );
  const heading = h(
    "header.heading",
    h("h1", titleOf(session)),
    counts && h("a.button", { href: address("/facts", { session: session.id }) }, "Facts"),
    counts && h("a.button", { href: address("/brief", { session: session.id }) }, "Brief"),
    meta(
      ...about(session),
      moment(session.started),
      ...tallies(counts),
      h("code", session.id),
    ),
  );
  const rows = outline.rows ? list : empty("Nothing was said", "This session has no messages.");

  async function shown() {
    addEventListener("scroll", scrolled, { passive: true });
    if (outline.path.length) await openRef(outline.path);
    scrolled();
    if (!counts) return;
    await get("inspect", { session: session.id })
      .then((found) => fill(now, now.firstChild, inspection(found)))
      .catch(() => now.remove());
  }

  const content = h(".page", heading, h(".reader", h(".column", strip, rows), aside));
  return { title: titleOf(session), content, shown };
}

function inspection(found) {
  const size = `${found.measured ? "" : "~"}${number(found.tokens)}`;
  const of = found.window
    ? `, ${percent(found.tokens / found.window)} of ${short(found.window)}`
    : "";
  const due = found.until_compression
    ? `Under \`ropewalk run\`, compression would start in ${short(found.until_compression)} more tokens.`
    : "Under `ropewalk run`, compression would start now.";
  const item = ({ ref, label, tokens }) =>
    h(
      "a.line",
      { href: ref ? `/ref/${ref}` : null },
      h("span.label", label),
      h("span.size", short(tokens)),
    );
  const saving = found.would_save > 0 && ` Compressing now would save ${short(found.would_save)} tokens.`;
  return [
    h("p.figure", h("b", size), ` tokens${of}`),
    stack(found.by_kind),
    h("p.aside", worded(due), saving),
    h("details.largest", h("summary.link", "Largest items"), found.largest.map(item)),
  ];
}

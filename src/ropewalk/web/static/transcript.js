// A long list of rows. They are fetched in chunks as they come near, and laid out only on screen.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { rowOf, subagent } from "./rows.js";

const CHUNK = 40;
const ROW_HEIGHT = 60;

export function transcript(session, agent, length) {
  const near = new IntersectionObserver(
    (entries) =>
      entries.forEach(({ isIntersecting, target }) => approached(target, isIntersecting)),
    { rootMargin: "1200px" },
  );
  const chunks = Array.from({ length: Math.ceil(length / CHUNK) }, (_, at) => {
    const start = at * CHUNK;
    const height = `${Math.min(CHUNK, length - start) * ROW_HEIGHT}px`;
    const chunk = h(".chunk", { style: { height, containIntrinsicBlockSize: `auto ${height}` } });
    near.observe(chunk);
    return Object.assign(chunk, { start });
  });

  // A dragged scrollbar passes many chunks, and only those that it stops at are worth fetching.
  function approached(chunk, isNear) {
    clearTimeout(chunk.timer);
    if (isNear) chunk.timer = setTimeout(load, 40, chunk);
  }

  const load = (chunk) => (chunk.loading ??= fetched(chunk));

  async function fetched(chunk) {
    const wanted = { session: session.id, agent, start: chunk.start, count: CHUNK };
    const rows = await get("rows", wanted).catch((error) => {
      chunk.loading = null; // It is asked for again when it next comes near.
      throw error;
    });
    near.unobserve(chunk);
    fill(chunk, rows.map(made)).style.height = "";
  }

  const made = (row) =>
    row.kind === "subagent"
      ? subagent(row, () => transcript(session, row.agent, row.rows))
      : rowOf(session, row);

  /** A row's element. Its neighbours load too, so that nothing moves after a jump. */
  async function reach(row) {
    const at = Math.floor(row / CHUNK);
    await Promise.all(chunks.slice(Math.max(at - 1, 0), at + 2).map(load));
    return chunks[at]?.children[row % CHUNK];
  }

  /** The number of the first row that reaches below a height on the screen. */
  function rowAt(top) {
    const below = (element) => element.getBoundingClientRect().bottom > top;
    const chunk = chunks.find(below);
    return chunk ? chunk.start + Math.max([...chunk.children].findIndex(below), 0) : length - 1;
  }

  return Object.assign(h(".transcript", chunks), { reach, rowAt });
}

/** Mark words inside an element. Returns the first place that has one. */
export function mark(element, words) {
  const ranges = [];
  const walker = document.createTreeWalker(
    element.querySelector(".body") ?? element,
    NodeFilter.SHOW_TEXT,
  );
  while (walker.nextNode() && ranges.length < 500) {
    const node = walker.currentNode;
    for (const word of words) {
      for (let at = -1; (at = node.data.indexOf(word, at + 1)) >= 0 && ranges.length < 500;) {
        const range = new Range();
        range.setStart(node, at);
        range.setEnd(node, at + word.length);
        ranges.push(range);
      }
    }
  }
  CSS.highlights?.set("found", new Highlight(...ranges));
  // The longest words say most about where the hit is.
  return ranges.reduce((best, one) => (`${one}`.length > `${best}`.length ? one : best), ranges[0]);
}

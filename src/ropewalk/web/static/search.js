// Search as you type. With nothing typed, the newest sessions.

import { get } from "./api.js";
import { address, choice, empty, filters, h, loader, meta, sessionAddress, toggle } from "./dom.js";
import { ago, count, tallies, titleOf } from "./format.js";

export const PERIODS = [
  ["1d", "Past day"],
  ["7d", "Past week"],
  ["30d", "Past 30 days"],
  ["365d", "Past year"],
];

export async function searchPage({ query, overview }) {
  const results = h(".results", { "aria-live": "polite" });
  const update = loader(results, (values) =>
    values.q.trim() ? hits(values) : sessions(values, overview),
  );
  const field = (name, placeholder) =>
    h("input.grow", { name, placeholder, "aria-label": placeholder, value: query[name], size: 1 });
  const box = h("input.query", {
    name: "q",
    type: "search",
    value: query.q,
    placeholder: `Search ${count(overview.sessions, "session")}: words, an error, a file, a question`,
    "aria-label": "Search",
    autocomplete: "off",
    spellcheck: "false",
    onkeydown: async ({ key, isComposing }) => {
      if (key !== "Enter" || isComposing) return;
      await update(form.values());
      results.querySelector("[data-item]")?.click();
    },
  });
  const form = filters(
    update,
    box,
    choice("project", "All projects", overview.projects, query.project),
    choice("client", "All clients", overview.clients, query.client),
    choice("since", "Any time", PERIODS, query.since),
    choice("kind", "Any kind", overview.kinds, query.kind),
    field("branch", "Branch"),
    field("file", "File"),
    toggle("exact", "Exact", query.exact),
    overview.team && toggle("team", "Team", query.team),
  );
  await update(form.values());
  const shown = () => scrollY || box.focus();
  return { title: "Sessions", content: h(".page.narrow", form, results), shown };
}

async function hits(values, limit, skip = 0) {
  const found = await get("search", { ...values, limit });
  if (!found.hits.length) {
    return empty("Nothing matches", "Try fewer words, or take off a filter.");
  }
  const rows = found.hits.slice(skip).map((hit) =>
    h(
      "a.result",
      { href: hitAddress(hit), "data-item": true },
      h(".line", h("h2", titleOf(hit)), h("time", ago(hit.time))),
      h(
        "p.snippet",
        hit.pieces.map((piece, at) => (at % 2 ? h("mark", piece) : piece)),
      ),
      meta(
        h("span.badge", { "data-kind": hit.kind }, hit.kind),
        hit.author && h("b", hit.author),
        hit.project,
        hit.client,
        hit.files.length > 0 && `${count(hit.files.length, "file")} changed`,
      ),
    ),
  );
  const shown = found.hits.length;
  return [rows, found.more && more(() => hits(values, shown + 30, shown))];
}

function hitAddress(hit) {
  const marked = new Set(hit.pieces.filter((_, at) => at % 2));
  return address(`/ref/${hit.ref}`, { mark: [...marked].join("\n") });
}

async function sessions(values, overview, start = 0) {
  const found = await get("sessions", { ...values, start });
  if (!overview.sessions && !values.team) {
    return empty(
      "No sessions yet",
      "Work with a coding agent and reload, or add transcripts with `ropewalk index PATH`. " +
        "To look around first, run `ropewalk ui --demo`.",
    );
  }
  if (!found.sessions.length) return empty("No session matches", "Take off a filter.");
  const rows = found.sessions.map((one) =>
    h(
      "a.result",
      { href: sessionAddress(one.id), "data-item": true },
      h(".line", h("h2", titleOf(one)), h("time", ago(one.ended))),
      meta(...about(one), ...tallies(one.counts)),
    ),
  );
  return [rows, found.more && more(() => sessions(values, overview, start + rows.length))];
}

/** Whose a session is, and where it ran. */
export const about = ({ author, project, branch, client }) => [
  author && h("b", author),
  project && h("b", project),
  branch,
  client,
];

/** A button that gives way to what `load` gives. */
export function more(load, label = "Show more") {
  const onclick = async () => {
    const nodes = [await load()].flat(Infinity).filter(Boolean);
    button.replaceWith(...nodes);
    nodes[0]?.focus({ preventScroll: true });
  };
  const button = h("button.more", { onclick, "data-item": true }, label);
  return button;
}

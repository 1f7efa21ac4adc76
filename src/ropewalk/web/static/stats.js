// Use, cost and savings.

import { get } from "./api.js";
import { barChart, columnChart, stack } from "./charts.js";
import { card, choice, cutAddress, empty, fill, filters, h, loader, worded } from "./dom.js";
import { count, day, dollars, moment, number, percent, short, titleOf } from "./format.js";
import { PERIODS } from "./search.js";

const MOST_BARS = 8;
const MOST_COLUMNS = 120;
const MOST_CUTS = 100;
const MEASURES = { cost: dollars, tokens: short };

export async function statsPage({ query, overview }) {
  const results = h(".results");
  const update = loader(results, async ({ measure, ...scope }) =>
    report(await get("stats", scope), measure),
  );
  const form = filters(
    update,
    choice("project", "All projects", overview.projects, query.project),
    choice("client", "All clients", overview.clients, query.client),
    choice("since", "All time", PERIODS, query.since),
    choice(
      "measure",
      "",
      [
        ["cost", "In dollars"],
        ["tokens", "In tokens"],
      ],
      query.measure,
    ),
  );
  fill(results, h("p.aside", "Adding up your sessions…"));
  const content = h(".page", h("header.heading", h("h1", "Stats"), form), results);
  return { title: "Stats", content, shown: () => update(form.values()) };
}

export const tile = (name, figure, note) =>
  h(".tile", h("h2", name), h("b", figure), h("p.aside", note));

function report(found, chosen) {
  const { total, savings } = found;
  if (!total.replies && !found.compressions.length) {
    return empty(
      "No usage here",
      "Take off a filter, or add transcripts with `ropewalk index PATH`.",
    );
  }
  const measure = total.cost ? chosen : "tokens";
  const format = MEASURES[measure];
  const by = (group) => {
    const rows = found[`by_${group}`].toSorted((a, b) => b[measure] - a[measure]);
    const bars = rows.slice(0, MOST_BARS).map((row) => ({
      label: row[group] || "unknown",
      value: row[measure],
      note:
        row.unpriced === row.replies && measure === "cost"
          ? "no price"
          : `${percent(row.cache_hit_rate)} cached`,
    }));
    return card(
      [`By ${group}`, rows.length > MOST_BARS && h("span.note", `${MOST_BARS} of ${rows.length}`)],
      barChart(bars, format),
    );
  };
  const { input, output, cache_read, cache_write } = total;
  const [unit, columns] = overTime(
    found.by_day.filter((row) => row.day),
    measure,
  );
  const basis = total.unpriced
    ? `list prices; ${count(total.unpriced, "reply has", "replies have")} none`
    : "at list prices";
  return [
    h(
      ".tiles",
      tile("Cost", dollars(total.cost), basis),
      tile(
        "Tokens",
        short(total.tokens),
        `${count(total.replies, "reply", "replies")} in ${count(total.sessions, "session")}`,
      ),
      tile("Cache hits", percent(total.cache_hit_rate), "of all input"),
      tile(
        "Net savings",
        dollars(found.net_saved),
        savings.requests
          ? `${short(savings.tokens_saved)} tokens not sent`
          : "no request went through the proxy",
      ),
    ),
    h(
      ".wide-and-narrow",
      card(`By ${unit}`, columns.length > 0 && columnChart(columns, format)),
      card("Tokens by kind", stack({ cache_read, cache_write, input, output })),
    ),
    h(".thirds", ["project", "client", "model"].map(by)),
    card("Compressions", compressions(found)),
  ];
}

/** Every day from the first to the last, or every week or month where those are too many. */
function overTime(rows, measure) {
  if (!rows.length) return ["day", []];
  const date = (row) => new Date(`${row.day}T12:00`);
  const [first, last] = [date(rows[0]), date(rows.at(-1))];
  const offset = (moment) => Math.round((moment - first) / 864e5);
  const [unit, days] = Object.entries({ day: 1, week: 7 }).find(
    ([, size]) => offset(last) / size < MOST_COLUMNS,
  ) ?? ["30 days", 30];
  const columns = Array.from({ length: Math.floor(offset(last) / days) + 1 }, (_, at) => ({
    label: day(first / 1000 + at * days * 86400),
    value: 0,
  }));
  for (const row of rows) columns[Math.floor(offset(date(row)) / days)].value += row[measure];
  return [unit, columns];
}

function compressions({ compressions: cuts, shadow_savings: shadow, model_calls: own }) {
  const row = (cut) =>
    h(
      "tr",
      h("td", h("a", { href: cutAddress(cut.session, cut), "data-item": true }, titleOf(cut))),
      [moment(cut.time), cut.level].map((text) => h("td", text)),
      [cut.before, cut.after, cut.kept, cut.dropped].map((amount) => h("td.right", number(amount))),
    );
  const head = [
    ["Session", "When", "Level"].map((name) => h("th", name)),
    ["Before", "After", "Kept", "Dropped"].map((name) => h("th.right", name)),
  ];
  return [
    cuts.length
      ? h("table", h("thead", h("tr", head)), h("tbody", cuts.slice(0, MOST_CUTS).map(row)))
      : h(
          "p.aside",
          worded("None yet. `ropewalk run claude` starts a client with compression on."),
        ),
    cuts.length > MOST_CUTS &&
      h("p.aside", worded(`The newest ${MOST_CUTS}; \`ropewalk stats --json\` has all.`)),
    shadow.requests > 0 &&
      h(
        "p.aside",
        `In shadow mode it would have saved ${short(shadow.tokens_saved)} tokens and ${dollars(shadow.cost_saved)}.`,
      ),
    own.replies > 0 &&
      h(
        "p.aside",
        `ropewalk's own model took ${count(own.replies, "call")} and ${dollars(own.cost)}, which net savings allow for.`,
      ),
  ];
}

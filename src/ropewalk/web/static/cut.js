// One compression or compaction: what became of each event, and what stands in for those that went.

import { get } from "./api.js";
import { card, empty, fill, h, meta, rendered, sessionAddress } from "./dom.js";
import { count, cutName, moment, number, percent, short, titleOf } from "./format.js";
import { folded } from "./rows.js";
import { more } from "./search.js";
import { tile } from "./stats.js";

const PAGE = 200;
const FATES = {
  kept: "Kept whole",
  quoted: "Dropped, quoted in the digest",
  dropped: "Dropped or shortened",
};

export async function cutPage({ id, query }) {
  const cut = await get("cut", { session: id, id: query.id, agent: query.agent });
  const { session, events } = cut;
  const ours = cut.by === "ropewalk";
  const withFate = (fate) => events.filter((event) => !fate || event.fate === fate);
  const list = h(".fates");

  function rows(listed, start = 0) {
    const shown = listed
      .slice(start, start + PAGE)
      .map((event) =>
        folded(session, event, ours && h("span.badge", { "data-fate": event.fate }, event.fate)),
      );
    return [shown, listed.length > start + PAGE && more(() => rows(listed, start + PAGE))];
  }

  function choose(fate) {
    for (const tab of tabs) tab.ariaPressed = String(tab.value === fate);
    fill(list, rows(withFate(fate)));
  }

  const tabs = Object.entries({ "": "All", ...FATES }).map(([fate, title]) =>
    h(
      "button",
      { value: fate, title, onclick: () => choose(fate) },
      `${fate || "all"} ${number(withFate(fate).length)}`,
    ),
  );
  choose("");
  const size = (tokens) => (tokens ? number(tokens) : "Unknown");
  const [kept, quoted] = ["kept", "quoted"].map((fate) => withFate(fate).length);
  const content = h(
    ".page",
    h(
      "header.heading",
      h("h1", cutName(cut)),
      meta(
        h("a", { href: sessionAddress(session.id) }, titleOf(session)),
        moment(cut.time),
        ours && `level: ${cut.level}`,
      ),
    ),
    h(
      ".tiles",
      tile("Before", size(cut.before), "tokens"),
      tile(
        "After",
        size(cut.after),
        cut.after > 0 && cut.before > cut.after
          ? `${percent(1 - cut.after / cut.before)} smaller`
          : "tokens",
      ),
      ours && tile("Kept whole", number(kept), `of ${count(events.length, "event")}`),
      tile(
        ours ? "Not kept whole" : "Replaced",
        number(events.length - kept),
        quoted
          ? `${number(quoted)} quoted in the digest; all in the archive`
          : "all still in the archive",
      ),
    ),
    ours && card("The conversation, oldest first, by size", ribbon(events)),
    h(
      ".halves",
      card(
        [ours ? "What became of each event" : "What was before it", ours && h(".tabs", tabs)],
        list,
      ),
      card(
        [
          ours ? "The digest that was sent" : "The summary that replaced it",
          cut.tokens > 0 && h("span.note", `about ${short(cut.tokens)} tokens`),
        ],
        standIn(cut),
      ),
    ),
  );
  return { title: cutName(cut), content };
}

function ribbon(events) {
  const runs = [];
  for (const { fate, tokens } of events) {
    if (runs.at(-1)?.fate === fate) runs.at(-1).tokens += tokens;
    else runs.push({ fate, tokens });
  }
  const piece = ({ fate, tokens }) => h("i", { "data-fate": fate, style: { flexGrow: tokens } });
  const key = ([fate, name]) => h("li", { "data-fate": fate }, name);
  return [
    h(".stack.ribbon", runs.map(piece)),
    h("ul.legend.inline", Object.entries(FATES).map(key)),
  ];
}

function standIn({ html, by }) {
  if (html) return rendered(by === "client" ? ".prose" : ".plain.digest", html);
  return by === "client"
    ? empty("No summary was recorded", "This client keeps its summary out of the transcript.")
    : empty("No digest was needed", "Trimming the events in place made enough room.");
}

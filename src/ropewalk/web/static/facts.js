// What was learned, with its evidence, to pin, correct or reject.

import { get, post } from "./api.js";
import {
  address,
  card,
  choice,
  empty,
  fill,
  filters,
  h,
  loader,
  meta,
  refLink,
  toast,
  toggle,
  worded,
} from "./dom.js";
import { ago, count, day, spaced } from "./format.js";
import { more } from "./search.js";

const PAGE = 60;
const MOST_SOURCES = 4;

export async function factsPage({ query, overview }) {
  const results = h(".results");
  const projects = new Map(overview.projects);
  let known, knownFor;

  const update = loader(results, async ({ q, ...scope }) => {
    if (knownFor !== JSON.stringify(scope)) known = await get("facts", scope);
    knownFor = JSON.stringify(scope);
    const words = q.toLowerCase().split(" ");
    const matches = ({ text }) => words.every((word) => text.toLowerCase().includes(word));
    const [facts, pins] = [known.facts.filter(matches), known.pins.filter(matches)];
    return [
      pins.length > 0 &&
        card("Pinned: in every brief, and never compressed away", pins.map(pinRow)),
      facts.length
        ? [h("p.aside", count(facts.length, "fact")), rows(facts)]
        : nothing(q || scope.kind || scope.retired),
    ];
  });

  const rows = (facts, start = 0) => [
    facts.slice(start, start + PAGE).map(factRow),
    facts.length > start + PAGE && more(() => rows(facts, start + PAGE)),
  ];

  async function change(name, values, message) {
    await post(name, values);
    knownFor = null;
    const place = [...results.querySelectorAll(".fact")].indexOf(
      document.activeElement.closest(".fact"),
    );
    await update(form.values());
    results.querySelectorAll(".fact")[place]?.focus({ preventScroll: true });
    toast(message);
  }

  const action = (label, ...how) => h("button.quiet", { onclick: () => change(...how) }, label);
  const unpin = ({ id }) => action("Unpin", "unpin", { id }, "Unpinned.");
  const pinRow = (pin) =>
    h(
      ".pin",
      h("p", pin.text),
      meta(projects.get(pin.project), pin.reason, pin.ref && refLink(pin.ref)),
      unpin(pin),
    );

  function factRow(fact) {
    const { id, text, kind, importance, project } = fact;
    const pin = known.pins.find((one) => one.text === text && one.project === project);
    const words = h("p", worded(text));
    const actions = ["active", "stale"].includes(fact.status)
      ? [
          pin ? unpin(pin) : action("Pin", "pin", { text, project }, "Pinned."),
          h("button.quiet", { onclick: () => edit(element, fact) }, "Correct"),
          action("Reject", "reject", { id, project }, "Rejected. Tick “Retired” to find it again."),
        ]
      : action("Restore", "restore", { text, kind, importance, project }, "Restored.");
    const element = h(
      "article.fact",
      { "data-item": true, tabindex: -1 },
      h(
        ".line",
        meta(
          h("span.badge", { "data-kind": kind }, spaced(kind)),
          fact.status !== "active" && h("span.badge", { "data-kind": "error" }, fact.status),
          importance,
          projects.get(project),
          ago(fact.time),
        ),
        h(".actions", actions),
      ),
      words,
      evidence(fact),
    );
    return element;
  }

  function edit(element, fact) {
    const text = h(
      "textarea",
      { name: "text", rows: 3, required: true, "aria-label": "The fact" },
      fact.text,
    );
    const onsubmit = (event) => {
      event.preventDefault();
      change(
        "correct",
        { id: fact.id, project: fact.project, ...Object.fromEntries(new FormData(event.target)) },
        "Corrected.",
      );
    };
    const editor = h(
      "form.filters",
      { onsubmit },
      text,
      choice("kind", "", overview.fact_kinds, fact.kind),
      choice("importance", "", overview.importances, fact.importance),
      h("button.primary", "Save"),
      h("button", { type: "button", onclick: () => element.replaceWith(factRow(fact)) }, "Cancel"),
    );
    fill(element, editor);
    text.focus();
  }

  const form = filters(
    update,
    h("input.grow", {
      name: "q",
      type: "search",
      value: query.q,
      placeholder: "Filter facts",
      "aria-label": "Filter facts",
    }),
    query.session &&
      choice(
        "session",
        "All sessions",
        [[query.session, `Session ${query.session.slice(0, 8)}`]],
        query.session,
      ),
    choice("project", "All projects", overview.projects, query.project),
    choice("kind", "Any kind", overview.fact_kinds, query.kind),
    toggle("retired", "Retired", query.retired),
  );
  fill(results, h("p.aside", "Reading your sessions…"));
  const content = h(".page.narrow", h("header.heading", h("h1", "Facts")), form, results);
  return { title: "Facts", content, shown: () => update(form.values()) };
}

function evidence({ sources, text }) {
  const said = sources.filter(({ ref }) => ref);
  const mark = text
    .split(/[`*]+/)
    .filter((piece) => piece.length > 8)
    .join("\n")
    .slice(0, 300);
  const rest = said.length - MOST_SOURCES;
  const link = ({ ref, speaker, time }) =>
    h(
      "a",
      { href: address(`/ref/${ref}`, { mark }) },
      `${speaker === "user" ? "You" : "The agent"}, ${day(time) || ref}`,
    );
  return h(
    ".evidence",
    said.length
      ? [
          "Evidence:",
          said.slice(0, MOST_SOURCES).map(link),
          rest > 0 && h("span", `and ${rest} more`),
        ]
      : "Added directly",
  );
}

const nothing = (filtered) =>
  filtered
    ? empty("No fact matches", "Take off a filter.")
    : empty(
        "No facts yet",
        "Decisions, rules and fixes are picked up as you work with an agent. To add your own words, run `ropewalk pin TEXT`.",
      );

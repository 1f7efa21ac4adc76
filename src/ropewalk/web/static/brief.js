// The active work, and what an agent would be told now.

import { get } from "./api.js";
import { card, choice, empty, filters, h, loader, meta, refLink, sessionAddress } from "./dom.js";
import { number, titleOf } from "./format.js";

export async function briefPage({ query, overview }) {
  const results = h(".results");
  const projects = new Map(overview.projects);
  const update = loader(results, async (values) => {
    const { work, session, own, fresh } = await get("brief", values);
    const idle = h(
      "p.aside",
      "None. Begin with ",
      h("code", "ropewalk work start ISSUE"),
      " in a repository, and it opens every brief there.",
    );
    return [
      card("Active work", work.length ? work.map((one) => issue(one, projects)) : idle),
      session
        ? h(
            ".halves",
            brief(
              [
                "After a compaction of ",
                h("a", { href: sessionAddress(session.id) }, titleOf(session)),
              ],
              own,
            ),
            brief(`For a new session in ${session.project || "its folder"}`, fresh),
          )
        : empty(
            "No brief yet",
            "It is made from your sessions. Run `ropewalk install`, and work with an agent.",
          ),
    ];
  });
  const form = filters(
    update,
    query.session
      ? choice(
          "session",
          "Newest session",
          [[query.session, `Session ${query.session.slice(0, 8)}`]],
          query.session,
        )
      : choice("project", "Newest project", overview.projects, query.project),
  );
  await update(form.values());
  return {
    title: "Brief",
    content: h(".page", h("header.heading", h("h1", "Brief"), form), results),
  };
}

const issue = (work, projects) =>
  h(
    "article.issue",
    h("h3", h("span.note", `#${work.issue} `), work.title),
    meta(
      projects.get(work.project),
      h("code", `${work.root}/${work.file}`),
      ...work.sessions.map((id) =>
        h("a", { href: sessionAddress(id) }, `session ${id.slice(0, 8)}`),
      ),
    ),
    h(
      "ul.todos",
      work.next_steps.map((step) => h("li", step)),
    ),
  );

function brief(title, { text, tokens }) {
  const linked = (line) =>
    line.split(/\[([0-9a-f]{12})\]/).map((piece, at) => (at % 2 ? refLink(piece) : piece));
  const lines = text
    .split("\n")
    .map((line) => h(/^[^-\s].*:$/.test(line) ? "p.part" : "p", linked(line)));
  return card(
    [h("span.label", title), text && h("span.note", `${number(tokens)} tokens`)],
    text ? h(".brief", lines) : empty("Nothing to say", "The agent would get no brief here."),
  );
}

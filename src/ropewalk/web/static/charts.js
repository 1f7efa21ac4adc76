// Charts, drawn in shares of their box so that they follow any width.

import { cutAddress, fill, h, svg } from "./dom.js";
import { cutName, cutSizes, number, percent, short, spaced } from "./format.js";

const share = (value) => `${100 * value}%`;

/** A round number at or above the largest value. */
function ceiling(values) {
  const most = values.reduce((a, b) => Math.max(a, b), 0) || 1;
  const unit = 10 ** Math.floor(Math.log10(most));
  return unit * [1, 1.2, 1.6, 2, 2.4, 3.2, 4, 6, 8, 10].find((step) => step * unit >= most);
}

const grid = (top, format) =>
  [1, 0.5, 0].map((level) =>
    h(".grid", { style: { bottom: share(level) } }, h("span", format(top * level))),
  );

/** The window over a session. `moveTo(row)` on the element shows where the reader is. */
export function windowChart({ session, points, cuts, rows, measured }, jump) {
  const x = (row) => row / Math.max(rows - 1, 1);
  const drops = cuts.flatMap(({ row, before, after }) => {
    const last = points.findLast(([at]) => at < row)?.[1] ?? before;
    return [
      [row, last],
      [row, after],
    ].filter(([, size]) => size);
  });
  const steps = [...drops, ...points].sort(([a], [b]) => a - b);
  const top = ceiling(steps.map(([, size]) => size));
  const line = [[0, steps[0][1]], ...steps, [Math.max(rows - 1, 1), steps.at(-1)[1]]]
    .map(([row, size]) => `${x(row).toFixed(5)},${(1 - size / top).toFixed(4)}`)
    .join(" ");
  const caption = h(".caption", `${measured ? "Tokens" : "Estimated tokens"} in the window`);
  const here = h(".here");
  const tip = h(".tip");
  const rowUnder = ({ clientX }) => {
    const box = drawing.getBoundingClientRect();
    return Math.round(Math.min(Math.max((clientX - box.left) / box.width, 0), 1) * (rows - 1));
  };
  const onpointermove = (event) => {
    const row = rowUnder(event);
    const [, size] = steps.findLast(([at]) => at <= row) ?? steps[0];
    tip.style.left = share(x(row));
    fill(tip, h("span", `${measured ? "" : "about "}${number(size)} tokens`));
  };
  const drawing = svg(
    "svg",
    {
      viewBox: "0 0 1 1",
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": "Tokens in the window over the session",
      onclick: (event) => jump(rowUnder(event)),
      onpointermove,
    },
    svg("polygon", { points: `0,1 ${line} 1,1` }),
    svg("polyline", { points: line }),
  );
  const markers = cuts.map((cut) =>
    h(
      "a.marker",
      {
        href: cutAddress(session.id, cut),
        title: `${cutName(cut)} ${cutSizes(cut)}`,
        "data-by": cut.by,
        style: { left: share(x(cut.row)) },
      },
      cuts.every((other) => other === cut || Math.abs(x(other.row) - x(cut.row)) > 0.24) &&
        h(
          x(cut.row) > 0.8 ? "span.before" : "span",
          cut.by === "client" ? "compacted" : "compressed",
        ),
    ),
  );
  const element = h(".plot.window", grid(top, short), caption, drawing, tip, here, markers);
  return Object.assign(element, { moveTo: (row) => (here.style.left = share(x(row))) });
}

/** Columns of `{label, value}`. */
export function columnChart(columns, format) {
  const top = ceiling(columns.map(({ value }) => value));
  const bars = columns.map(({ label, value }) =>
    h(
      ".column",
      { role: "img", "aria-label": `${label}: ${format(value)}` },
      h("i", { style: { height: share(value / top) } }),
      h("span", `${label}: ${format(value)}`),
    ),
  );
  const ends = new Set(
    [0, 0.5, 1].map((at) => columns[Math.round(at * (columns.length - 1))].label),
  );
  return [
    h(".plot.columns", grid(top, format), bars),
    h(
      ".axis",
      [...ends].map((end) => h("span", end)),
    ),
  ];
}

/** Rows of `{label, value, note}`, each with a bar. */
export function barChart(rows, format) {
  const most = Math.max(...rows.map(({ value }) => value)) || 1;
  const bars = rows.map(({ label, value, note }) =>
    h(
      "li",
      h("span.label", { title: label }, label),
      h("span.note", note),
      h("b", format(value)),
      h("span.track", h("i", { style: { width: share(value / most) } })),
    ),
  );
  return h("ul.bars", bars);
}

/** Parts of a whole, as one bar and its legend. */
export function stack(sizes) {
  const parts = Object.entries(sizes).filter(([, size]) => size);
  const total = parts.reduce((sum, [, size]) => sum + size, 0);
  const piece = ([name, size]) =>
    h("i", { "data-group": name, style: { flexGrow: (size / total) * 100 } });
  const entry = ([name, size]) =>
    h(
      "li",
      { "data-group": name },
      h("span", spaced(name)),
      h("b", short(size)),
      h("span.note", percent(size / total)),
    );
  return [h(".stack", parts.map(piece)), h("ul.legend", parts.map(entry))];
}

// Numbers and times as people read them.

const formatter = (options) => new Intl.NumberFormat("en", options).format;

export const number = formatter({});
export const short = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent" });
export const dollars = formatter({ style: "currency", currency: "USD", signDisplay: "negative" });
export const count = (amount, noun, plural = `${noun}s`) =>
  `${number(amount)} ${amount === 1 ? noun : plural}`;

const dated = (options) => {
  const format = new Intl.DateTimeFormat(undefined, options).format;
  return (seconds) => (seconds ? format(seconds * 1000) : "");
};

export const day = dated({ dateStyle: "medium" });
export const moment = dated({ dateStyle: "medium", timeStyle: "short" });
export const clock = dated({ timeStyle: "short" });

export function ago(seconds) {
  const minutes = Math.floor((Date.now() / 1000 - seconds) / 60);
  if (minutes < 0 || minutes >= 7 * 1440) return day(seconds);
  if (minutes >= 1440) return `${count(Math.floor(minutes / 1440), "day")} ago`;
  if (minutes >= 60) return `${count(Math.floor(minutes / 60), "hour")} ago`;
  return minutes ? `${minutes} min ago` : "just now";
}

export const spaced = (name) => name.replaceAll("_", " ");

export const titleOf = (session) => session.title.replace(/^#+ /, "") || "Untitled session";

export const tallies = (counts) =>
  counts
    ? [
        count(counts.prompts, "prompt"),
        count(counts.tool_calls, "tool call"),
        counts.files_edited && `${count(counts.files_edited, "file")} edited`,
      ]
    : ["in the team archive"];

export const cutName = (cut) =>
  cut.by === "client" ? "Compacted by the client" : "Compressed by ropewalk";

export const cutSizes = ({ before, after }) =>
  before && after ? `${short(before)} → ${short(after)}` : before ? `at ${short(before)}` : "";

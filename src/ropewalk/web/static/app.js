// Shows the page that the address names.

import { get, signIn } from "./api.js";
import { briefPage } from "./brief.js";
import { cutPage } from "./cut.js";
import { empty, fill, h, toast } from "./dom.js";
import { factsPage } from "./facts.js";
import { count } from "./format.js";
import { listenToKeys } from "./keys.js";
import { searchPage } from "./search.js";
import { sessionPage } from "./session.js";
import { statsPage } from "./stats.js";

// Each takes {id, query, overview} and gives {title, content, shown?}.
const PAGES = {
  "": searchPage,
  session: sessionPage,
  ref: (asked) => sessionPage({ ...asked, id: "", ref: asked.id }),
  cut: cutPage,
  facts: factsPage,
  brief: briefPage,
  stats: statsPage,
};
const main = document.querySelector("main");
let visits = 0;

async function show() {
  const visit = ++visits;
  main.ariaBusy = "true";
  const [, name, id = ""] = location.pathname.split("/");
  const page = await load(PAGES[name], id).catch(failure);
  if (visit !== visits) return;
  const tab = `/${id ? "" : name}`;
  for (const link of document.querySelectorAll(".top nav a")) {
    link.ariaCurrent = link.pathname === tab ? "page" : null;
  }
  document.title = `${page.title} · ropewalk`;
  document.getElementById("where").textContent = "";
  CSS.highlights?.clear();
  fill(main, page.content).ariaBusy = null;
  scrollTo(0, history.state?.scroll ?? 0);
  await page.shown?.();
}

async function load(page, id) {
  await signIn();
  const overview = await get("overview");
  const notice = document.getElementById("notice");
  notice.hidden = !overview.demo && !overview.backlog;
  notice.textContent = overview.demo
    ? "Made-up history"
    : `${count(overview.backlog, "file")} not read yet: run ropewalk index`;
  const query = Object.fromEntries(new URLSearchParams(location.search));
  return page({ id: decodeURIComponent(id), query, overview });
}

function failure(error) {
  const title =
    { 401: "This page needs its key", 400: "Not found" }[error.status] ?? "That did not work";
  const advice = error.message.replace(/^./, (first) => first.toUpperCase());
  return { title, content: h(".page", empty(title, `${advice}.`)) };
}

function go(href) {
  main.querySelector(".filters")?.remember();
  history.replaceState({ ...history.state, scroll: scrollY }, "");
  history.pushState(null, "", href);
  return show();
}

function switchTheme() {
  const chosen = document.documentElement.dataset.theme;
  const dark = chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (document.documentElement.dataset.theme = dark ? "light" : "dark"));
}

async function find() {
  if (location.pathname !== "/") await go("/");
  main.querySelector("[name=q]")?.focus();
  main.querySelector("[name=q]")?.select();
}

const help = () => document.getElementById("keys").showModal();

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='/']");
  if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.getAttribute("href"));
});
addEventListener("popstate", show);
addEventListener("unhandledrejection", (event) => toast(event.reason.message));
for (const [id, act] of Object.entries({ find, help, theme: switchTheme })) {
  document.getElementById(id).addEventListener("click", act);
}
const tabs = [...document.querySelectorAll(".top nav a")].map((link, at) => [
  at + 1,
  () => link.click(),
]);
listenToKeys({ "/": find, "?": help, t: switchTheme, ...Object.fromEntries(tabs) });
if (localStorage.getItem("theme"))
  document.documentElement.dataset.theme = localStorage.getItem("theme");
history.scrollRestoration = "manual";
show();

// Shows the view that the address names. A view is an async function that returns what goes in <main>.

import { NeedsKey } from "./api.js";
import { h, icon } from "./dom.js";
import { empty } from "./parts/layout.js";
import { go } from "./routes.js";
import { watchDrops } from "./uploads.js";
import { ask } from "./views/ask.js";
import { compare } from "./views/compare.js";
import { corrections } from "./views/corrections.js";
import { duplicates } from "./views/duplicates.js";
import { home } from "./views/home.js";
import { item } from "./views/item.js";
import { job } from "./views/job.js";
import { record } from "./views/record.js";
import { search } from "./views/search.js";
import { signIn } from "./views/sign-in.js";

const ROUTES = [
  [/^\/?$/, home, "jobs"],
  [/^\/jobs\/(\d+)$/, job, "jobs"],
  [/^\/items\/(\d+)$/, item],
  [/^\/search$/, search, "search"],
  [/^\/ask$/, ask, "ask"],
  [/^\/record$/, record, "record"],
  [/^\/duplicates$/, duplicates, "duplicates"],
  [/^\/compare\/(\d+)\/(\d+)$/, compare, "duplicates"],
  [/^\/corrections$/, corrections, "corrections"],
];

const main = document.querySelector("main");
const searchForm = document.querySelector("#search");
let visit = new AbortController();
let shownPath;

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const [path, search] = location.hash.slice(1).split("?");
  const query = new URLSearchParams(search);
  const [pattern, view, section] = ROUTES.find(([pattern]) => pattern.test(path)) ?? [/^/, missing];
  main.ariaBusy = "true";
  const content = await view({ ids: pattern.exec(path).slice(1), query, signal }).catch(trouble);
  if (signal.aborted) return;

  const focused = document.activeElement.id;
  main.replaceChildren(...content.filter(Boolean));
  main.ariaBusy = null;
  document.title = `${main.querySelector("h1").textContent} · Tidemill`;
  for (const link of document.querySelectorAll("[data-section]")) {
    link.ariaCurrent = link.dataset.section === section ? "page" : null;
  }
  const isTyping = document.activeElement === searchForm.q;
  if (section === "search" && !isTyping) searchForm.q.value = query.get("q") ?? "";
  if (path !== shownPath) scrollTo(0, 0);
  // Within one view, as on turning a page, the keyboard stays where it was.
  const stays = path === shownPath && document.getElementById(focused);
  const start = main.querySelector("[autofocus]") ?? (shownPath !== undefined && main.querySelector("h1"));
  if (!isTyping) (stays || start || undefined)?.focus({ preventScroll: true });
  shownPath = path;
}

async function missing() {
  throw new Error("There is nothing at this address.");
}

function trouble(error) {
  if (error instanceof NeedsKey) return signIn();
  const again = h("button", { onclick: show }, "Try again");
  return [
    h("h1", { tabindex: -1 }, "This cannot be shown"),
    h("div.card", empty(null, error.message, again)),
  ];
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

searchForm.prepend(icon("search"));
searchForm.addEventListener("submit", (event) => {
  event.preventDefault();
  go("/search", { q: searchForm.q.value.trim() });
});
document.querySelector("#theme").append(icon("theme"));
document.querySelector("#theme").addEventListener("click", switchTheme);
document.querySelector("#skip").addEventListener("click", () => main.focus());
addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.ctrlKey && !event.metaKey && !event.target.matches("input, textarea")) {
    event.preventDefault();
    searchForm.q.focus();
    searchForm.q.select();
  }
});
addEventListener("hashchange", show);
watchDrops();
show();

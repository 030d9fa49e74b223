import { address } from "../api.js";
import { h, icon } from "../dom.js";

const FORMATS = [
  ["csv", "CSV", "one table"],
  ["jsonl", "JSON Lines", "every field"],
  ["parquet", "Parquet", "every field"],
  ["markdown", "Markdown", "zip"],
  ["html", "HTML", "zip"],
  ["srt", "SRT subtitles", "zip"],
  ["vtt", "WebVTT subtitles", "zip"],
  ["minutes", "Minutes", "zip"],
];

/** Of one job or, with none, of every file. */
export function exportMenu(label, job) {
  const links = FORMATS.map(([, name, note]) =>
    h("a", { download: true, onclick: close }, name, h("span.soft.small", note)),
  );
  const point = (unique) =>
    FORMATS.forEach(([format], at) => (links[at].href = address("export", { job, format, unique })));
  const unique = h("input", { type: "checkbox", onchange: () => point(unique.checked || null) });
  const summary = h("summary.button", icon("download"), label);
  const events = {
    onkeydown: ({ key }) => key === "Escape" && close(),
    onfocusout: ({ relatedTarget }) =>
      menu.contains(relatedTarget) || menu.matches(":hover") || (menu.open = false),
  };
  const menu = h(
    "details.menu",
    events,
    summary,
    h("div.card", links, h("label", unique, "Leave out copies")),
  );

  function close() {
    menu.open = false;
    summary.focus();
  }

  point();
  return menu;
}

// A meeting's minutes. Choosing a time plays what was said then.

import { h } from "../dom.js";
import { clock } from "../format.js";

export function minutes({ minutes: { summary, decisions, actions, missing } }) {
  const none = () => h("p.soft", "None noted.");
  const points = (notes) => (notes.length ? h("ul", notes.map((note) => h("li", at(note), " ", said(note)))) : none());
  const row = (one) => h("tr", [one.owner ?? "—", said(one), one.due ?? "—", at(one)].map((cell) => h("td", cell)));
  const head = h("tr", ["Who", "What", "By when", "Said at"].map((name) => h("th", name)));
  return h(
    "section.card.minutes",
    h("header.row", h("h2", "Minutes")),
    h(
      "div.page-text.padded",
      missing.map(({ start, end }) => h("p.note", `No notes were taken from ${clock(start)} to ${clock(end)}.`)),
      [h("h3", "Summary"), points(summary), h("h3", "Decisions"), points(decisions), h("h3", "Action items")],
      actions.length ? h("table", h("thead", head), h("tbody", actions.map(row))) : none(),
    ),
  );
}

function said({ text, quote, end, is_traced }) {
  const words = h("span", { dir: "auto", title: quote }, text);
  if (is_traced) return words;
  const doubt = h("em.soft", "The model's note was not found in the transcript.");
  return h("span", doubt, text ? [" It points to: ", words] : ` Listen up to ${clock(end)}.`);
}

function at({ start }) {
  const onclick = () => {
    const media = document.querySelector("main :is(audio, video)");
    if (!media) return;
    media.currentTime = start;
    media.play().catch(() => {});
  };
  return h("button.quiet", { onclick, "aria-label": `Play from ${clock(start)}` }, h("time", clock(start)));
}

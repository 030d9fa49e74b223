// What steps gave besides text and labels, and the traceback of one that raised.

import { h } from "../dom.js";
import { terms } from "./layout.js";

const LONG = 40;

export function stepOutput({ step, records, is_cut }) {
  return h(
    "section.card.step-output",
    h("header.row", h("h2", step)),
    h(
      "div.padded",
      records.length === 1 ? single(records[0]) : table(step, records),
      is_cut && h("p.soft.small", "An export holds the rest."),
    ),
  );
}

export function traceback(text) {
  return h("details.card.traceback", { open: true }, h("summary", "Traceback"), h("pre", { tabindex: 0 }, text));
}

function single(record) {
  const pairs = Object.entries(record);
  if (pairs.length === 1 && "value" in record) return h("p.prose", record.value);
  return terms(
    "dl.facts",
    pairs.map(([key, value]) => [key, value && h("span.prose", value), value.length > LONG]),
  );
}

function table(step, records) {
  const keys = [...new Set(records.flatMap(Object.keys))];
  const cells = (record) => keys.map((key) => h("td.prose", Object.hasOwn(record, key) ? record[key] : ""));
  return h(
    "div.page-text",
    { tabindex: 0, role: "region", "aria-label": step },
    h(
      "table",
      h("thead", h("tr", keys.map((key) => h("th", key)))),
      h("tbody", records.map((record) => h("tr", cells(record)))),
    ),
  );
}

// Shows the headings, tables, powers and subscripts of a page's Markdown. Everything else stays as it is written.

import { h } from "../dom.js";
import { withMarks } from "./marks.js";

const HEADING = /^#{1,6} (.*)$/;
const TABLE = /^\|.*\n\|(?: *:?-+:? *\|)+(?:\n\|.*)*$/;
// Code and escaped tags are matched too, so that they stay text.
const SCRIPT = /(```[^]*?```|`[^`\n]+`|\\<su[bp]>|<sup>[^<>]+<\/sup>|<sub>[^<>]+<\/sub>)/;
// Past this, building the elements would take longer than anyone waits.
const LONGEST_STYLED = 100_000;

export function markdown(text, words) {
  const blocks = text.length > LONGEST_STYLED || text.includes("```") ? [text] : text.split(/\n{2,}/);
  return blocks.map((block) => {
    if (TABLE.test(block)) return table(block, words);
    const [, title] = block.match(HEADING) ?? [];
    return h(title ? "h3" : "p.prose", { dir: "auto" }, inline(title ?? block, words));
  });
}

/** A text's powers and subscripts as elements, and the rest as it is written. */
export function inline(text, words) {
  return text.split(SCRIPT).map((part, at) => {
    const isScript = at % 2 && part.startsWith("<");
    return isScript ? h(part.slice(1, 4), withMarks(part.slice(5, -6), words)) : withMarks(part, words);
  });
}

function table(block, words) {
  const [head, , ...body] = block.split("\n");
  const cells = (line) => line.split(/(?<!\\)\|/).slice(1, -1);
  const row = (line, tag) =>
    h(
      "tr",
      cells(line).map((cell) => h(tag, inline(cell.replaceAll("\\|", "|"), words))),
    );
  return h(
    "table",
    h("thead", row(head, "th")),
    h(
      "tbody",
      body.map((line) => row(line, "td")),
    ),
  );
}

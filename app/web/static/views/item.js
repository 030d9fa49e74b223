import { getItem } from "../api.js";
import { h, poll } from "../dom.js";
import {
  bytes,
  count,
  duration,
  fileName,
  folderName,
  formatName,
  moment,
  sentence,
  shortName,
} from "../format.js";
import { heading, tag, terms } from "../parts/layout.js";
import { minutes } from "../parts/minutes.js";
import { pageReader } from "../parts/page-reader.js";
import { player } from "../parts/player.js";
import { stepOutput, traceback } from "../parts/step-outputs.js";
import { href, refresh } from "../routes.js";

const PROOFS = {
  "same model input": "it gives the model the very same input",
  "same pixels": "it has the same pixels",
  "same samples": "it has the same sound samples",
};

export async function item({ ids: [id], query, signal }) {
  const page = Number(query.get("page")) || 1;
  const item = await getItem(id, page, signal);
  const words = query.get("q");
  const isRecording = item.kind === "audio" || item.kind === "video";
  const hasContent = item.has_picture || item.reading.is_correctable || item.reading.text;
  const status = h("span", tag(item.status));
  const processed = item.finished_at && `last processed ${moment(item.finished_at)}`;
  if (item.status === "pending") poll(signal, 1000, () => follow(item, page, status, signal));
  return [
    heading(fileName(item.source), [folderName(item.source), processed].filter(Boolean).join(" · "), status),
    item.error && h(item.status === "failed" ? "p.note.trouble" : "p.note", item.error.message),
    item.error?.traceback && traceback(item.error.traceback),
    (item.reuse || item.text_reuse || item.duplicate_of) && h("p.note.calm", origin(item)),
    item.minutes && minutes(item),
    isRecording ? player(item, Number(query.get("t")), words) : hasContent && pageReader(item, page, words),
    ...item.outputs.map(stepOutput),
    h("section.card", h("header.row", h("h2", "Details")), h("div.padded", details(item))),
  ];
}

async function follow(item, page, status, signal) {
  const now = await getItem(item.id, page, signal);
  if (now.status === "pending") return true;
  status.replaceChildren(tag(now.status));
  // Drawing the view again would lose an edit in progress.
  if (now.reading.text !== item.reading.text && !document.querySelector("main textarea")) refresh();
  return false;
}

function details(item) {
  const labels = item.labels.slice(0, 5).map(({ name }) => name);
  const length = item.seconds ? duration(item.seconds) : item.pages > 1 && count(item.pages, "page");
  return terms("dl.facts", [
    ["Job", h("a", { href: href(`/jobs/${item.job}`) }, `Job ${item.job}`)],
    ["Kind", item.kind && `${sentence(item.kind)}, ${formatName(item.format)}`],
    ["Size", [item.size != null && bytes(item.size), length].filter(Boolean).join(", ")],
    ["Steps", item.steps.join(", "), true],
    ["Not yet run on this version", item.stale.join(", "), true],
    ["Likeliest labels", labels.join(", "), true],
    ...Object.entries(item.meta).map(([key, value]) => [key, typeof value === "string" ? value : JSON.stringify(value)]),
    ["SHA-256", item.sha256 && h("span.soft.small", item.sha256), true],
  ]);
}

function origin({ id, reuse, text_reuse, duplicate_of, relatives }) {
  const taken = reuse ?? text_reuse;
  const source = taken?.of ?? duplicate_of;
  const other = relatives[source];
  const named = h(
    "a",
    { href: other && href(`/items/${other}`), title: shortName(source) },
    fileName(source),
  );
  return [
    taken ? `Its ${reuse ? "results were" : "text was"} taken from ` : "It is a copy of ",
    named,
    taken ? `, because ${reason(taken)}. ` : ". ",
    other && h("a", { href: href(`/compare/${other}/${id}`) }, "Compare the two"),
  ];
}

function reason({ evidence }) {
  if (!evidence) return "it holds the same content";
  if (PROOFS[evidence.proof]) return PROOFS[evidence.proof];
  const scaled = evidence.scale && evidence.scale !== 1 && `scaled to ${Math.round(100 * evidence.scale)}%`;
  const how = [scaled, evidence.compression && `compressed as ${evidence.compression}`].filter(Boolean);
  return `that file, ${how.join(" and ") || "saved again"}, gives this one`;
}

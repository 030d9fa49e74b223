import { getEntities, getHits, thumbnailAddress } from "../api.js";
import { h, notify } from "../dom.js";
import { count, fileName, folderName, place } from "../format.js";
import { empty, heading, tabs, thumbnail } from "../parts/layout.js";
import { withMarks } from "../parts/marks.js";
import { href } from "../routes.js";

const KINDS = { "": "Everything", document: "Documents", image: "Images", audio: "Audio", video: "Video" };
const HITS_AT_ONCE = 20;
const MOST_HITS = 200;
const MOST_ENTITIES = 20;

export async function search({ query, signal }) {
  const [q, kind] = [query.get("q") ?? "", query.get("kind") ?? ""];
  const entity = query.get("entity") ?? "";
  const limit = Math.min(Number(query.get("limit")) || HITS_AT_ONCE, MOST_HITS);
  // With a filter and no words, the server gives the latest files.
  const hits = await getHits({ q, kind, entity, limit, since: q ? null : "1971-01-01" }, signal);
  const choices = Object.entries(KINDS).map(([name, label]) => [
    label,
    href("/search", { q, entity, kind: name }),
    name === kind,
  ]);
  const more = h(
    "a.button",
    { id: "more", href: href("/search", { q, kind, entity, limit: limit + HITS_AT_ONCE }) },
    "Show more",
  );
  const nothing = q || entity ? "Try other words, or another kind of file." : "Add some files first.";
  const latest = entity
    ? heading(entity.replace(/^(person|organisation|place):/, ""), "The latest files with this name in them")
    : heading("Latest files", "Press / and describe what you are looking for.");
  return [
    q ? heading(`“${q}”`, `${count(hits.length, "file")}, best first`) : latest,
    !q && entities(entity, kind, signal),
    h(
      "section.card",
      h("header.row", tabs("Kinds of file", choices)),
      hits.length
        ? h(
            "ol.rows",
            hits.map((hit) => entry(hit, q)),
          )
        : empty("Nothing found", nothing),
      hits.length === limit && limit < MOST_HITS && h("footer", more),
    ),
  ];
}

/** It appears once it has any, so that the files need not wait for it. */
function entities(beside, kind, signal) {
  const title = beside ? "Appears with" : "People, organisations and places";
  const card = h("section.card", { hidden: true }, h("header.row", h("h2", title)));
  const link = ({ name, type, sources }) => {
    const address = href("/search", { kind, entity: `${type}:${name}` });
    return h("a", { href: address, title: `${type}, ${count(sources, "file")}` }, name);
  };
  getEntities({ beside, limit: MOST_ENTITIES }, signal).then(
    (found) => {
      card.append(h("nav.tabs.padded", { "aria-label": title }, found.map(link)));
      card.hidden = !found.length;
    },
    (error) => signal.aborted || notify(error.message, true),
  );
  return card;
}

function entry(hit, q) {
  return h(
    "li",
    h(
      "a.entry.hit",
      { href: href(`/items/${hit.item}`, { page: hit.page > 1 ? hit.page : null, t: hit.start, q }) },
      thumbnail(thumbnailAddress(hit), hit.kind),
      h(
        "div.grow.stack",
        h("span.name.clipped", fileName(hit.source)),
        h("span.soft.small.clipped", [place(hit), folderName(hit.source)].filter(Boolean).join(" · ")),
        h("p", { dir: "auto" }, withMarks(hit.snippet, q)),
      ),
      q &&
        h(
          "span.soft.small.figure.wide-only",
          { title: "How well it matches" },
          `${Math.round(100 * hit.score)}%`,
        ),
    ),
  );
}

import { askQuestion, getIdentity } from "../api.js";
import { fill, h, icon } from "../dom.js";
import { bytes, clock, fileName } from "../format.js";
import { heading } from "../parts/layout.js";
import { href } from "../routes.js";

const OUTPUTS = { text: "Text", speech: "Speech", image: "Image" };
const FUSIONS = { auto: "Automatic", early: "All at once", middle: "Best passages", late: "One by one" };

// Kept while the page is open, so that the answer is still there after a citation has been followed.
const state = { question: "", files: [], answer: h("div.stack") };

export async function ask({ signal }) {
  const identity = await getIdentity(signal);
  const question = h("textarea", {
    id: "question",
    rows: 3,
    required: true,
    autofocus: true,
    dir: "auto",
    "aria-label": "Question",
    placeholder: "What would you like to know?",
    oninput: () => (state.question = question.value),
    onkeydown: (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    },
  });
  question.value = state.question;
  const [output, fusion] = [choice("output", OUTPUTS), choice("fusion", FUSIONS)];
  const submit = h("button.primary", "Ask");
  const stop = h("button", { type: "button", hidden: true, onclick: () => asking.abort() }, "Stop");
  let asking;

  async function onsubmit(event) {
    event.preventDefault();
    if (submit.disabled || !question.value.trim()) return;
    asking = new AbortController();
    [submit.disabled, stop.hidden] = [true, false];
    const asked = { question: question.value, output: output.value, fusion: fusion.value };
    await answer(asked, identity.upload_limit, AbortSignal.any([signal, asking.signal]));
    [submit.disabled, stop.hidden] = [false, true];
  }

  const [attach, attached] = attachments(signal);
  const form = h(
    "form.card.padded.stack",
    { onsubmit },
    question,
    attached,
    h(
      "div.row.spread",
      h("div.row", attach, h("label.row.soft", "Answer as", output), h("label.row.soft", "Read", fusion)),
      h("div.row", stop, submit),
    ),
  );
  return [heading("Ask", "About the files that you attach or, with none, about everything here."), form, state.answer];
}

function choice(name, labels) {
  const options = Object.entries(labels).map(([value, label]) => h("option", { value }, label));
  return h("select", { name }, options);
}

function attachments(signal) {
  const list = h("ul.row");
  const change = (files) => {
    state.files = files;
    list.hidden = !files.length;
    list.replaceChildren(...files.map(chip));
  };
  const chip = (file) => {
    const onclick = () => change(state.files.filter((other) => other !== file));
    const remove = h("button.quiet", { type: "button", "aria-label": `Remove ${file.name}`, onclick }, "×");
    return h("li.attachment", h("span.clipped", file.name), remove);
  };
  const onchange = () => {
    change([...state.files, ...input.files]);
    input.value = "";
  };
  const input = h("input", { type: "file", multiple: true, hidden: true, onchange });
  // Ahead of the page's own handler, which would ingest them.
  const onDrop = (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    event.stopImmediatePropagation();
    document.body.classList.remove("dropping");
    change([...state.files, ...event.dataTransfer.files]);
  };
  addEventListener("drop", onDrop, { signal, capture: true });
  change(state.files);
  return [[input, h("button", { type: "button", onclick: () => input.click() }, icon("upload"), "Attach files")], list];
}

async function answer(asked, uploadLimit, signal) {
  const status = h("p.soft.small", { role: "status" }, "Sending");
  const text = h("p.prose", { id: "answer", dir: "auto" });
  const body = h("div.padded.stack", text, status);
  const card = h("section.card", { "aria-label": "Answer", "aria-busy": "true" }, body);
  const warn = (selector, message) => status.before(h(selector, message));
  state.answer.replaceChildren(card);
  try {
    if (state.files.reduce((sum, file) => sum + file.size, 0) > uploadLimit) {
      throw new Error(`The files are over the server's limit of ${bytes(uploadLimit)}. Attach fewer.`);
    }
    for await (const event of askQuestion(asked, state.files, signal)) {
      if (event.event === "delta") text.append(event.text);
      else if (event.event === "error") throw new Error(event.message);
      else if (event.problem) warn("p.note", `${fileName(event.source)}: ${event.problem.message}`);
      else if (event.event === "status") fill(status, event.message.replace(/upload:\/\/[^/]+\//, ""));
      else {
        fill(text, event.text);
        for (const note of event.notes) warn("p.note.calm", note);
        if (event.media) text.after(media(event.media, event.text));
        if (event.citations.length) card.append(h("ol.rows.citations", event.citations.map(citation)));
        fill(status, [event.model, event.cached && "from the cache"].filter(Boolean).join(" · "));
      }
    }
  } catch (error) {
    fill(status, signal.aborted && "Stopped.");
    if (!signal.aborted) status.before(h("p.note.trouble", { role: "alert" }, error.message));
  }
  card.ariaBusy = null;
}

function media({ media_type, data }, description) {
  const src = `data:${media_type};base64,${data}`;
  return media_type.startsWith("audio/")
    ? h("audio", { src, controls: true, autoplay: true, "aria-label": "The answer, spoken" })
    : h("img.drawn", { src, alt: description });
}

function citation({ mark, source, page, start, snippet, item }) {
  const place = start != null ? `at ${clock(start)}` : page && `page ${page}`;
  const link = item && href(`/items/${item}`, { page: page > 1 ? page : null, t: start });
  return h(
    "li",
    h(
      link ? "a.entry" : "div.entry",
      { href: link },
      h("span.tag", mark),
      h(
        "div.grow",
        h("span.name.clipped", [fileName(source), place].filter(Boolean).join(" · ")),
        h("p.soft.small", { dir: "auto" }, snippet),
      ),
    ),
  );
}

import { askQuestion, getIdentity } from "../api.js";
import { fill, h, icon } from "../dom.js";
import { bytes, clock, fileName } from "../format.js";
import { heading } from "../parts/layout.js";
import { inline } from "../parts/markdown.js";
import { href } from "../routes.js";

const OUTPUTS = { text: "Text", speech: "Speech", image: "Image" };
const FUSIONS = { auto: "Automatic", early: "All at once", middle: "Best passages", late: "One by one" };
const LENGTHS = { 512: "512 tokens", 2048: "2,048 tokens", 8192: "8,192 tokens" };

// Kept while the page is open, so that the answer is still there after a citation has been followed.
const state = { question: "", files: [], choices: {}, answer: h("div.stack") };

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
  const choices = [
    choice("Answer as", "output", OUTPUTS),
    choice("Read", "fusion", FUSIONS),
    choice("Up to", "max_tokens", LENGTHS),
  ];
  const submit = h("button.primary", "Ask");
  const stop = h("button", { type: "button", disabled: true, onclick: () => asking.abort() }, "Stop");
  let asking;

  async function onsubmit(event) {
    event.preventDefault();
    if (submit.disabled || !question.value.trim()) return;
    asking = new AbortController();
    swap(submit, stop);
    const { output, fusion, max_tokens } = Object.fromEntries(new FormData(form));
    const asked = { question: question.value, output, fusion, max_tokens: Number(max_tokens) };
    await answer(asked, identity.upload_limit, AbortSignal.any([signal, asking.signal]));
    swap(stop, submit);
  }

  const [attach, attached] = attachments(signal);
  const form = h(
    "form.card.padded.stack",
    { onsubmit },
    question,
    attached,
    h(
      "div.row.spread",
      h("div.row", attach, choices),
      h("div.row.asking", stop, submit),
    ),
  );
  return [heading("Ask", "About the files that you attach or, with none, about everything here."), form, state.answer];
}

function choice(title, name, labels) {
  const options = Object.entries(labels).map(([value, label]) => h("option", { value }, label));
  const select = h("select", { name, onchange: () => (state.choices[name] = select.value) }, options);
  select.value = state.choices[name] ?? select.value;
  return h("label.row.soft", title, select);
}

// A disabled button would drop the focus.
function swap(used, next) {
  next.disabled = false;
  if (document.activeElement === used) next.focus({ preventScroll: true });
  used.disabled = true;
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
  let written = "";
  state.answer.replaceChildren(card);
  card.scrollIntoView({ block: "nearest" });
  try {
    if (state.files.reduce((sum, file) => sum + file.size, 0) > uploadLimit) {
      throw new Error(`The files are over the server's limit of ${bytes(uploadLimit)}. Attach fewer.`);
    }
    for await (const event of askQuestion(asked, state.files, signal)) {
      if (event.event === "delta") fill(text, inline((written += event.text)));
      else if (event.event === "error") throw new Error(event.message);
      else if (event.problem) warn("p.note", `${fileName(event.source)}: ${event.problem.message}`);
      else if (event.event === "status") fill(status, event.message.replace(/upload:\/\/[^/]+\//, ""));
      else {
        fill(text, inline(event.text));
        for (const note of event.notes) warn("p.note.calm", note);
        if (event.media) text.after(media(event.media, event.text));
        if (event.citations.length) card.append(h("ol.rows.citations", event.citations.map(citation)));
        fill(status, [event.model, event.cached && "from the cache"].filter(Boolean).join(" · "));
      }
    }
  } catch (error) {
    fill(status, signal.aborted && "Stopped.");
    if (!signal.aborted) {
      const alert = h("p.note.trouble", { role: "alert" }, error.message);
      status.before(alert);
      alert.scrollIntoView({ block: "nearest" });
    }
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

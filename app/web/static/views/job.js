import { cancel, getCauses, getFiles, getJob, retry } from "../api.js";
import { action, fill, h, icon, notify, poll } from "../dom.js";
import { bytes, count, duration, jobName, moment, number, sentence, shortName } from "../format.js";
import { exportMenu } from "../parts/export-menu.js";
import { empty, heading, jobGauge, tabs, tag, terms, turner } from "../parts/layout.js";
import { go, href, refresh } from "../routes.js";

// The pace is that of about the last half minute, so a slow start does not colour the time left.
const PACE_SAMPLES = 30;

const handled = (job) => job.done + job.failed + job.skipped;
const ended = (job) => handled(job) + job.cancelled;

export async function job({ ids: [id], query, signal }) {
  const filter = Object.fromEntries(query);
  const [state, summary, causes, files] = [
    h("span.row"),
    h("section.card.padded.stack.summary"),
    h("section.card"),
    h("section.card"),
  ];
  const samples = [];
  let last;

  async function update() {
    const job = await getJob(id, signal);
    if (job.state !== "running") samples.length = 0;
    samples.push(job);
    samples.splice(0, samples.length - PACE_SAMPLES);
    const differs = (...names) => names.some((name) => job[name] !== last?.[name]);
    const [listing, found] = await Promise.all([
      differs("total", "done", "failed", "skipped", "cancelled") && getFiles(id, filter, signal),
      differs("failed") && causesOf(job, signal),
    ]);
    fill(state, tag(job.state), ["running", "paused"].includes(job.state) && cancelButton(job));
    fill(summary, figures(job, pace(samples)));
    if (found) fill(causes, failures(job, found));
    if (listing) fill(files, fileList(job, filter, listing));
    causes.hidden = !job.failed;
    last = job;
  }

  await update();
  poll(signal, 1000, update);
  const subtitle = `Job ${id} · started ${moment(last.created_at)}`;
  return [heading(jobName(last), subtitle, state, exportMenu("Export", id)), summary, causes, files];
}

/** In files a second. */
function pace(samples) {
  const [first, now] = [samples[0], samples.at(-1)];
  const recent = (handled(now) - handled(first)) / (now.seconds - first.seconds);
  return samples.length > 3 && recent > 0 ? recent : handled(now) / (now.seconds || 1);
}

function timeLeft(job, pace) {
  if (job.waiting) return "Waiting";
  if (!job.submitted) return "Counting";
  // A few long files end late, but their pages and minutes end steadily.
  if (!pace && job.parts_done) return duration((job.seconds * (job.parts - job.parts_done)) / job.parts_done);
  return pace ? duration((job.total - ended(job)) / pace) : "Starting";
}

function figures(job, pace) {
  const isRunning = job.state === "running";
  const [rate, unit] = pace >= 1 ? [pace, "s"] : pace >= 1 / 60 ? [60 * pace, "min"] : [3600 * pace, "h"];
  return [
    jobGauge(job),
    terms("dl.figures", [
      ["Done", [number(job.done), h("span.soft.small", ` of ${number(job.total)}`)]],
      ["Reused", number(job.reused)],
      ["Failed", number(job.failed)],
      [
        "Throughput",
        [
          rate.toLocaleString(undefined, { maximumSignificantDigits: 3 }),
          h("span.soft.small", ` files/${unit}`),
        ],
      ],
      [isRunning ? "Running for" : "Took", job.state !== "paused" && duration(job.seconds)],
      ["Time left", isRunning && timeLeft(job, pace)],
      ["Minutes", job.phase],
    ]),
    (job.waiting || job.activity) && h("p.note", job.waiting ?? job.activity),
  ];
}

function cancelButton(job) {
  const onclick = action(async () => {
    if (!confirm("Cancel the files that have not ended? Finished results are kept.")) return;
    notify(`${count((await cancel(job.job)).count, "file")} cancelled.`);
    refresh();
  });
  return h("button", { id: "cancel", onclick }, "Cancel");
}

async function causesOf(job, signal) {
  const counts = job.failed ? await getCauses(job.job, signal) : {};
  const withExample = async ([code, total]) => {
    const { files } = await getFiles(job.job, { status: "failed", code, limit: 1 }, signal);
    return { code, total, message: files[0]?.error.message };
  };
  return Promise.all(Object.entries(counts).map(withExample));
}

function failures(job, causes) {
  const retryButton = (label, code) => {
    const onclick = action(async () => {
      notify(`Trying ${count((await retry(job.job, code)).count, "file")} again.`);
      refresh();
    });
    return h("button", { id: `retry-${code ?? ""}`, onclick }, icon("retry"), label);
  };
  const entries = causes.map(({ code, total, message }) =>
    h(
      "li.entry.cause",
      h("div.grow", h("span.name", sentence(code)), h("p.soft.small", message)),
      h(
        "a",
        { id: `cause-${code}`, href: href(`/jobs/${job.job}`, { status: "failed", code }) },
        count(total, "file"),
      ),
      retryButton("Retry", code),
    ),
  );
  return [
    h("header.row.spread", h("h2", "Failures by cause"), causes.length > 1 && retryButton("Retry all")),
    h("ul.rows", entries),
  ];
}

function fileList(job, { status = "", code }, { files, has_previous, has_next }) {
  const path = `/jobs/${job.job}`;
  const { done, failed, skipped, cancelled } = job;
  const counts = Object.entries({
    "": job.total,
    pending: job.total - ended(job),
    done,
    failed,
    skipped,
    cancelled,
  });
  const choices = counts
    .filter(([name, total]) => total || name === status)
    .map(([name, total]) => [
      `${sentence(name || "all")} ${number(total)}`,
      href(path, { status: name }),
      name === status && !code,
    ]);
  if (code) choices.push([sentence(code), href(path, { status, code }), true]);
  const turn = (isPossible, cursor) => (isPossible ? () => go(path, { status, code, ...cursor }) : null);
  const pager = turner(
    "files",
    turn(has_previous, { before: files[0]?.item }),
    turn(has_next, { after: files.at(-1)?.item }),
  );
  return [
    h("header.row.spread", tabs("Files by status", choices), (has_previous || has_next) && pager),
    files.length
      ? h(
          "ul.rows",
          files.map((file) => entry(file, job)),
        )
      : empty(null, "No files here."),
  ];
}

function entry(file, job) {
  const name = shortName(file.source);
  const folder = `${jobName(job)}/`;
  return h(
    "li",
    h(
      "a.entry",
      { id: `item-${file.item}`, href: href(`/items/${file.item}`), title: name },
      icon(file.kind),
      h(
        "div.grow",
        h("span.clipped", name.startsWith(folder) ? name.slice(folder.length) : name),
        file.error && h("span.soft.small.clipped", file.error.message),
      ),
      h("span.soft.small.wide-only", bytes(file.size)),
      tag(file.reused ? "reused" : file.status),
    ),
  );
}

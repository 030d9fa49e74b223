import { address, getIdentity } from "../api.js";
import { action, h } from "../dom.js";
import { clock } from "../format.js";
import { heading } from "../parts/layout.js";
import { href } from "../routes.js";

// It outlives the view, so that looking something up does not end a meeting's recording.
let card;

export async function record({ signal }) {
  await getIdentity(signal);
  card ??= recorder();
  return [heading("Record", "Text appears as you speak, and the recording is kept as a file."), card];
}

function recorder() {
  const button = h("button", { id: "record", onclick: action(() => (stop ? stop() : start())) }, "Start");
  const wantsMinutes = h("input", { type: "checkbox" });
  const status = h("span.soft.grow", { role: "status" });
  const [lines, partial, trouble] = [h("div"), h("p.soft", { dir: "auto" }), h("div")];
  const say = (message) => trouble.replaceChildren(h("p.note.trouble", message));
  let stop;

  async function start() {
    const microphone = await openMicrophone();
    const socket = new WebSocket(new URL(address("live"), location.href).href.replace(/^http/, "ws"));
    const steps = wantsMinutes.checked ? ["minutes", "embed-text"] : null;
    let hasEnded = false;
    for (const part of [lines, partial, trouble]) part.replaceChildren();
    [button.textContent, status.textContent, wantsMinutes.disabled] = ["Stop", "Loading the model…", true];

    socket.onopen = () => {
      socket.send(JSON.stringify({ type: "start", rate: microphone.rate, steps }));
      microphone.port.onmessage = ({ data }) => socket.readyState === WebSocket.OPEN && socket.send(data);
    };
    socket.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      hasEnded ||= event.type === "stored" || (event.type === "error" && event.error.code !== "no_live_text");
      show(event);
    };
    socket.onclose = () => {
      microphone.close();
      [stop, button.textContent, wantsMinutes.disabled] = [null, "Start", false];
      if (!hasEnded) say("The connection broke. What reached the server is kept, and will be among the jobs.");
    };
    stop = () => {
      microphone.close();
      status.textContent = "Storing…";
      if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ type: "stop" }));
      else socket.close();
    };
  }

  function show({ type, text, start, end, error, job }) {
    const line = (words) => lines.append(h("p", { dir: "auto" }, h("time.soft", clock(start)), " ", words));
    if (type === "listening") status.textContent = "Listening";
    if (type === "partial" || type === "final") partial.textContent = type === "partial" ? text : "";
    if (type === "final" && text) line(text);
    if (type === "skipped") line(h("span.soft", `Up to ${clock(end)} is left for the stored transcript.`));
    if (type === "error") say(error.message);
    if (type === "stored") {
      status.replaceChildren(job ? h("a", { href: href(`/jobs/${job}`) }, `Stored as job ${job}`) : "No sound came.");
    }
  }

  const header = h("header.row", button, status, h("label", wantsMinutes, " Make minutes"));
  return h("section.card.recorder", header, h("div.padded", trouble, lines, partial));
}

async function openMicrophone() {
  if (!navigator.mediaDevices) throw new Error("Browsers only record on localhost or over HTTPS.");
  // Cancelling echo would take out the other side of a call.
  const stream = await navigator.mediaDevices.getUserMedia({ audio: { echoCancellation: false } });
  const context = new AudioContext();
  await context.audioWorklet.addModule(new URL("../microphone.js", import.meta.url));
  const mono = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 };
  const node = new AudioWorkletNode(context, "microphone", mono);
  context.createMediaStreamSource(stream).connect(node);
  let closing;
  const close = () => {
    for (const track of stream.getTracks()) track.stop();
    node.port.onmessage = null;
    // Its state changes only later, and a second close is refused.
    closing ??= context.close();
  };
  return { rate: context.sampleRate, port: node.port, close };
}

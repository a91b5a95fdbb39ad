// A client of Axl's wire, with no packages. It needs Node 22 or later. See docs/guides/protocol.md.
//
//   AXL_TOKEN=$(axl token create --scope control) node client.mjs ws://127.0.0.1:7420/wire "PROMPT"
//
// It runs the prompt, reports each agent's end on stderr, prints the answer, and outlives a lost link.
import { randomUUID } from "node:crypto";

const [url, prompt] = process.argv.slice(2);
const clientId = randomUUID();
const unanswered = new Map(); // By call id. They are sent again on a new link, and take effect once.
const applied = new Map(); // For each session, the `seq` of its last event.
const names = new Map();
let socket, root, subscription, cursor, number;
let welcomed = false, silentBeats = 0, triesLeft = 0;

// Models write this text, so it gets no chance to control the terminal.
const plain = (text) => text.replace(/[^\P{Cc}\n\t]/gu, "");

function leave(status, text, stream = process.stderr) {
  stream.write(`${plain(text)}\n`, () => process.exit(status));
}

function connect() {
  const link = (socket = new WebSocket(url, { headers: { Authorization: `Bearer ${process.env.AXL_TOKEN}` } }));
  const hello = { type: "hello", wire_version: 1, client: "node", client_id: clientId };
  link.onopen = () => link.send(JSON.stringify(hello));
  link.onmessage = ({ data }) => link === socket && receive(JSON.parse(data));
  link.onerror = link.onclose = () => link === socket && reconnect();
}

function reconnect() {
  const lost = socket;
  [socket, welcomed, silentBeats] = [undefined, false, 0];
  lost.close();
  if (triesLeft-- > 0) setTimeout(connect, 500);
  else leave(1, `Cannot connect to ${url}. Check that \`axl web\` runs, and AXL_TOKEN.`);
}

function send(frame) {
  if (welcomed) socket.send(JSON.stringify(frame));
}

function call(request) {
  const frame = { type: "call", id: randomUUID(), request };
  send(frame);
  return new Promise((resolve) => unanswered.set(frame.id, { frame, resolve }));
}

// A subscription ends with its link, so it is made anew, from the cursor, and never sent again.
function subscribe() {
  [subscription, number] = [randomUUID(), 0];
  send({ type: "call", id: randomUUID(), request: { method: "subscribe", subscription, session: root, cursor } });
}

function receive(frame) {
  silentBeats = 0;
  switch (frame.type) {
    case "welcome":
      [welcomed, triesLeft] = [true, 60];
      for (const waiting of unanswered.values()) send(waiting.frame);
      return root && subscribe();
    case "answer":
      unanswered.get(frame.id)?.resolve(frame.result);
      return unanswered.delete(frame.id);
    case "failure":
      return frame.code === "disconnected" ? reconnect() : leave(1, frame.message);
    case "daemon_stopping":
      return leave(1, "The daemon was stopped.");
    case "update":
      if (frame.subscription !== subscription) return;
      if (frame.number !== number++) return reconnect();
      frame.events.forEach(see);
      cursor = frame.cursor ?? (frame.reset ? undefined : cursor);
  }
}

function see(event) {
  // A fresh snapshot repeats what was seen before.
  if (event.seq <= (applied.get(event.session) ?? 0)) return;
  applied.set(event.session, event.seq);
  if (event.type === "session_created") names.set(event.session, event.spec.name);
  if (event.type !== "run_finished") return;
  const { status, text, error } = event.result;
  console.error(plain(`${names.get(event.session)}: ${status}`));
  if (event.session !== root) return;
  if (status === "completed") leave(0, text, process.stdout);
  else leave(1, error ?? status);
}

setInterval(() => socket && (++silentBeats > 3 ? reconnect() : send({ type: "ping" })), 10_000);

connect();
root = (await call({ method: "create", ready: true })).id;
subscribe();
await call({ method: "send", session: root, text: prompt, options: { delegate: true, attended: false } });

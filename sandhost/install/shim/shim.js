// Carries an agent's events to sandhost's resident host, which decides everything. `install` joins three parts into one
// plugin file: SETTINGS, this, and the agent's binding, which turns its callbacks into events and applies the answers.
import { spawn } from "node:child_process";
import { connect } from "node:net";

// A longer path does not fit a socket's address. The relay can still reach it.
const SOCKET_FITS = SETTINGS.socket && Buffer.byteLength(SETTINGS.socket) <= 100;

// A request between two of these leaves its connection open, which saves a quarter of a millisecond on the next.
const FRAME = Buffer.of(0xff);
const idleSockets = new Set();
// Asking later fails once the folder has been deleted.
const STARTED_IN = process.cwd();

// What the relay would send.
function request(event, payload) {
  const variables = Object.entries(process.env);
  const environment = [...variables.map(([name]) => name), ...variables.map(([, value]) => value)].join("\0");
  const sizes = `${Number(SETTINGS.waits)} ${Buffer.byteLength(environment)}`;
  const { client, agent, scope } = SETTINGS;
  const header = ["hook", client, agent, event, scope, STARTED_IN, process.env.HOME ?? "", "", sizes];
  return Buffer.concat([FRAME, Buffer.from([...header, environment + payload].join("\0")), FRAME]);
}

// One line, or null if the other side hangs up first. Spaces before it are signs of life.
function lineFrom(stream, signal, onSignOfLife) {
  return new Promise((resolve, reject) => {
    const chunks = [];
    const onClose = () => resolve(null);
    const onData = (chunk) => {
      chunks.push(chunk);
      if (chunk.at(-1) !== 0x0a) return onSignOfLife();
      stream.off("data", onData).off("close", onClose);
      resolve(Buffer.concat(chunks));
    };
    stream.on("data", onData).on("close", onClose);
    signal.onabort = () => {
      reject(signal.reason);
      stream.destroy();
    };
  });
}

function openSocket() {
  const socket = connect(SETTINGS.socket);
  for (const event of ["error", "end"]) socket.on(event, () => socket.destroy());
  socket.on("close", () => idleSockets.delete(socket));
  // It must not keep the agent from leaving. While an answer is awaited, the deadline's timer does.
  socket.unref();
  return socket;
}

async function askHost(event, payload, signal, onSignOfLife) {
  const [socket = openSocket()] = idleSockets;
  idleSockets.delete(socket);
  socket.write(request(event, payload));
  const answer = await lineFrom(socket, signal, onSignOfLife);
  if (answer && !socket.destroyed) idleSockets.add(socket);
  return answer;
}

// The relay starts a host, also after an upgrade, and refuses if none will run. It keeps its own deadline.
function askRelay(event, payload, signal) {
  const [python, ...words] = SETTINGS.relay;
  const options = { stdio: ["pipe", "pipe", "ignore"], signal, killSignal: "SIGKILL" };
  const relay = spawn(python, [...words, event, SETTINGS.scope, SETTINGS.waits ? "wait" : ""], options);
  for (const each of [relay, relay.stdout]) each.on("error", () => relay.stdout.destroy());
  relay.stdin.on("error", () => {});
  relay.stdin.end(payload);
  return lineFrom(relay.stdout, signal, () => {});
}

// Never throws: without an answer, it returns the refusal that `install` prepared for the event. `describe` gives the
// event's members.
async function ask(event, describe) {
  const controller = new AbortController();
  let timer;
  try {
    const payload = JSON.stringify({ hook_event_name: event, ...(await describe()) });
    timer = setTimeout(() => controller.abort(), SETTINGS.milliseconds);
    const onSignOfLife = () => SETTINGS.waits && timer.refresh();
    let answer = SOCKET_FITS && (await askHost(event, payload, controller.signal, onSignOfLife));
    if (!answer) {
      if (SETTINGS.waits) clearTimeout(timer);
      answer = await askRelay(event, payload, controller.signal);
    }
    return JSON.parse(answer) ?? SETTINGS.refusals[event];
  } catch {
    return SETTINGS.refusals[event];
  } finally {
    clearTimeout(timer);
  }
}

// The agents keep the object that they passed, so a new input has to go into it.
function replaceMembers(object, members) {
  for (const key of Object.keys(object)) delete object[key];
  Object.assign(object, members);
}

// A tool's result is a list of MCP's content blocks.
const textIn = (block) => block.text ?? block.resource?.text;
const textOf = (blocks) => blocks.flatMap((block) => textIn(block) ?? []).join("\n\n");

function withAnswer(blocks, { output, context }) {
  const block = (text) => (text === undefined ? [] : [{ type: "text", text }]);
  const kept = output === undefined ? blocks : blocks.filter((each) => textIn(each) === undefined);
  return [...block(output), ...kept, ...block(context)];
}

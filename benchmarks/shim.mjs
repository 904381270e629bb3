// Calls pi's plugin as pi does, around each command on standard input, and prints how long each of the two calls took.
import { readFileSync } from "node:fs";

const hooks = {};
const ctx = { cwd: process.cwd(), hasUI: true, ui: { notify() {} }, sessionManager: { getSessionId: () => "s" } };
(await import(process.argv[2])).default({ on: (name, hook) => (hooks[name] = hook) });

const { commands, output } = JSON.parse(readFileSync(0, "utf8"));
const times = [];
for (const command of commands) {
  const call = { toolName: "bash", toolCallId: `call-${times.length}`, input: { command } };
  const start = performance.now();
  const answer = await hooks.tool_call(call, ctx);
  const middle = performance.now();
  const { content } = await hooks.tool_result({ ...call, content: [{ type: "text", text: output }] }, ctx);
  times.push([middle - start, performance.now() - middle]);
  if (answer?.block || content[0].text !== output) throw new Error(`${command} did not pass: ${answer?.reason}`);
}
console.log(JSON.stringify(times));

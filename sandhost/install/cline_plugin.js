// Written by `sandhost install cline`. Cline's hook files cannot replace a tool's output, and a plugin can.
import { execFile } from "node:child_process";

const HOOK = "@HOOK@";
// Cline gives a plugin three seconds, and then uses the original.
const TIMEOUT_MS = 2500;
const UNCHECKED = "@REDACTED@ sandhost could not check this output in time. The user can run `sandhost doctor`.";

let session = {};

function ask(event) {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error("no answer")), TIMEOUT_MS);
    const options = { timeout: TIMEOUT_MS, killSignal: "SIGKILL", maxBuffer: Infinity };
    const hook = execFile("/bin/sh", [HOOK], options, (error, answer) => {
      clearTimeout(timer);
      error ? reject(error) : resolve(answer);
    });
    hook.stdin.on("error", reject);
    hook.stdin.end(JSON.stringify({ ...session, ...event }));
  }).then(JSON.parse);
}

export default {
  name: "sandhost",
  manifest: { capabilities: ["hooks"] },
  async setup(_, context) {
    session = {
      sessionContext: { rootSessionId: context.session?.sessionId },
      workspaceRoots: [context.workspaceInfo?.rootPath ?? context.cwd],
    };
    await ask({ hookName: "plugin_start" }).catch(() => {});
  },
  hooks: {
    async afterTool({ toolCall, input, result }) {
      const call = { id: toolCall.toolCallId, name: toolCall.toolName, input, output: result.output };
      const answer = await ask({ hookName: "plugin_result", tool_name: call.name, tool_result: call }).catch(() => ({
        output: UNCHECKED,
      }));
      return "output" in answer ? { result: { ...result, output: answer.output } } : undefined;
    },
  },
};

// Cline runs sandhost's hook files just before each of these. They judge the call, as they get more time than a plugin.
// This delivers what they cannot: a refusal that does not end the run, an approval, and a changed output.
let session = {};
// By id: the input of each call in the latest reply. A hook file empties a refused call's, which the person should see.
let named = new Map();

const send = (name, describe = () => ({})) => ask(name, () => ({ ...session, ...describe() }));
const call = (toolCall, input) => ({ id: toolCall.toolCallId, name: toolCall.toolName, input });

export default {
  name: "sandhost",
  manifest: { capabilities: ["hooks"] },
  async setup(_, context) {
    session = {
      sessionContext: { rootSessionId: context.session?.sessionId },
      workspaceRoots: [context.workspaceInfo?.rootPath ?? context.cwd],
    };
    await send("plugin_start");
  },
  hooks: {
    // Cline may turn a plugin off at any time, so the hook files leave it only the calls that it has just named.
    async afterModel({ assistantMessage }) {
      const calls = assistantMessage.content.filter((part) => part.type === "tool-call");
      named = new Map(calls.map((part) => [part.toolCallId, part.input]));
      if (named.size) await send("plugin_calls", () => ({ tool_call_ids: [...named.keys()] }));
    },
    async beforeTool({ toolCall, input }) {
      const answer = await send("plugin_call", () => ({ tool_call: call(toolCall, input) }));
      const written = named.get(toolCall.toolCallId) ?? input;
      if (answer.refuse !== undefined) return { skip: true, reason: answer.refuse, input: written };
      // Cline merges the hooks' answers, so even an undefined member would undo the hook file's.
      return { ...(answer.input && { input: answer.input }), ...(answer.approve && { policy: { autoApprove: true } }) };
    },
    async afterTool({ toolCall, input, result }) {
      const describe = () => ({
        tool_name: toolCall.toolName,
        tool_result: { ...call(toolCall, input), output: result.output },
      });
      const answer = await send("plugin_result", describe);
      return "output" in answer ? { result: { ...result, output: answer.output } } : undefined;
    },
  },
};

// Cline runs sandhost's hook files just before each of these. They judge the call, as they get more time than a plugin.
// This delivers what they cannot: a refusal that does not end the run, an approval, and a changed output.
let session = {};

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
      if (calls.length) await send("plugin_calls", () => ({ tool_call_ids: calls.map((part) => part.toolCallId) }));
    },
    async beforeTool({ toolCall, input }) {
      const answer = await send("plugin_call", () => ({ tool_call: call(toolCall, input) }));
      if (answer.refuse !== undefined) return { skip: true, reason: answer.refuse };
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

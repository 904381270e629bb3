// `opencode run` has no screen for toasts, and leaves as soon as the turn ends.
const HEADLESS = process.argv[2] === "run" && !process.argv.some((word) => word === "-i" || word === "--interactive");

export default async function ({ client, directory }) {
  // The ids of the sessions that began in this process, and of those in a turn.
  const created = new Set();
  const busy = new Set();
  // By session: the members that name it in each event, and why its turn is ending.
  const sessions = new Map();
  const stopReasons = new Map();
  // By call, until its end has been reported: the answer to it.
  const calls = new Map();
  // By the part of a message that holds a failed call: the answer to its error.
  const failures = new Map();
  // The reports of a turn's end that are still under way.
  const turnEnds = new Set();
  let mcpServers = [];

  function show(message) {
    if (HEADLESS) console.error(message);
    else client.tui.showToast({ body: { title: "sandhost", message, variant: "warning", duration: 15000 } });
  }

  async function open(id) {
    const { data } = await client.session.get({ path: { id }, throwOnError: true });
    const names = { session_id: id, parent_agent_id: data.parentID, cwd: directory };
    const { message } = await ask("SessionStart", () => ({ ...names, source: created.has(id) ? "startup" : "resume" }));
    if (message) show(message);
    return names;
  }

  async function send(name, id, describe = () => ({})) {
    if (!sessions.has(id)) sessions.set(id, open(id));
    const names = sessions.get(id);
    names.catch(() => sessions.delete(id));
    const answer = await ask(name, async () => ({ ...(await names), ...describe() }));
    if (answer.message) show(answer.message);
    return answer;
  }

  const key = ({ sessionID, callID }) => `${sessionID} ${callID}`;
  const call = ({ tool, callID }, input) => ({
    tool_use_id: callID,
    tool_name: tool,
    tool_input: input,
    mcp_servers: mcpServers,
  });

  function stopIfTold({ stop }, id) {
    if (!stop) return;
    show(stop);
    client.session.abort({ path: { id } });
  }

  // No hook follows a call that throws or is interrupted, so its text is caught on the way to the model.
  async function checkFailure(part) {
    const { state, sessionID } = part;
    const wasInterrupted = state.metadata?.interrupted && typeof state.metadata.output === "string";
    const text = wasInterrupted ? state.metadata.output : state.error;
    if (!failures.has(part.id)) {
      const before = calls.get(key(part));
      calls.delete(key(part));
      const describe = () => ({ ...call(part, state.input), tool_response: text });
      const name = before ? "PostToolUseFailure" : "EarlierFailure";
      failures.set(part.id, before?.refuse === undefined ? await send(name, sessionID, describe) : {});
      stopIfTold(failures.get(part.id), sessionID);
    }
    const changed = textOf(withAnswer([{ text }], failures.get(part.id)));
    const members = wasInterrupted ? { metadata: { interrupted: true, output: changed } } : { error: changed };
    part.state = { ...state, ...members };
  }

  async function endTurn(id) {
    const describe = () => ({ stop_reason: stopReasons.get(id), is_leaving: HEADLESS });
    const { resume } = await send("Stop", id, describe);
    if (!resume) return;
    // Without these, the prompt would go to the default agent, which may be allowed more.
    const { agent, model } = (await client.session.messages({ path: { id } })).data
      .map((message) => message.info)
      .findLast((info) => info.role === "user");
    await client.session.promptAsync({ path: { id }, body: { agent, model, parts: [{ type: "text", text: resume }] } });
  }

  const waiting = (id, type, message) => send("Notification", id, () => ({ notification_type: type, message }));
  const listeners = {
    "session.created": ({ info }) => created.add(info.id),
    "session.status": ({ sessionID: id, status }) => {
      if (status.type !== "idle") {
        stopReasons.delete(id);
        busy.add(id);
      } else if (busy.delete(id)) {
        const end = endTurn(id).finally(() => turnEnds.delete(end));
        turnEnds.add(end);
        return end;
      }
    },
    "session.error": ({ sessionID: id, error }) => {
      const isInterrupt = error?.name === "MessageAbortedError";
      stopReasons.set(id, isInterrupt ? "aborted" : "error");
      return isInterrupt && id && send("Interrupt", id);
    },
    // A call that the person's rules deny never gets this far.
    "permission.asked": ({ id, sessionID, tool, permission, patterns }) => {
      const reply = { path: { id: sessionID, permissionID: id }, body: { response: "once" } };
      return calls.get(key({ sessionID, callID: tool?.callID }))?.approve
        ? client.postSessionIdPermissionsPermissionId(reply)
        : waiting(sessionID, "permission_prompt", `${permission}: ${patterns.join(", ")}`);
    },
    "permission.replied": ({ sessionID, reply }) => reply === "reject" && stopReasons.set(sessionID, "aborted"),
    "question.asked": ({ sessionID, questions }) => waiting(sessionID, "agent_needs_input", questions[0]?.question),
    "question.rejected": ({ sessionID }) => stopReasons.set(sessionID, "aborted"),
  };

  return {
    config: async (config) => void (mcpServers = Object.keys(config.mcp ?? {})),

    async event({ event }) {
      try {
        await listeners[event.type]?.(event.properties);
      } catch (error) {
        show(`sandhost could not handle ${event.type}: ${error}`);
      }
    },

    async "chat.message"({ sessionID }, { message, parts }) {
      // The synthetic parts are OpenCode's own, such as an attached file or a background task's report.
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      if (!typed.length) return;
      const { refuse, prompt, context } = await send("UserPromptSubmit", sessionID, () => ({ prompt: textOf(typed) }));
      if (refuse !== undefined) {
        // The terminal interface answers the error with a toast that has no reason, and shows only the latest.
        if (HEADLESS) show(refuse);
        else setTimeout(show, 700, refuse);
        throw new Error(refuse);
      }
      if (prompt !== undefined) typed.forEach((part, index) => (part.text = index ? "" : prompt));
      const id = `${parts.at(-1).id}s`;
      if (context) parts.push({ id, sessionID, messageID: message.id, type: "text", text: context, synthetic: true });
    },

    async "tool.execute.before"(about, { args }) {
      const answer = await send("PreToolUse", about.sessionID, () => call(about, args));
      calls.set(key(about), { refuse: answer.refuse, approve: answer.approve });
      if (answer.refuse !== undefined) throw new Error(answer.refuse);
      if (answer.input) replaceMembers(args, answer.input);
    },

    async "tool.execute.after"(about, result) {
      if (!result) return;
      calls.delete(key(about));
      // An MCP tool's result has blocks, and a built-in tool's a text.
      const blocks = result.content ?? [{ type: "text", text: result.output }];
      const outcome = () => ({ tool_response: textOf(blocks), exit_code: result.metadata?.exit });
      const answer = await send("PostToolUse", about.sessionID, () => ({ ...call(about, about.args), ...outcome() }));
      if (result.content) result.content = withAnswer(blocks, answer);
      else result.output = textOf(withAnswer(blocks, answer));
      // In code mode, this copy is what the model's script gets.
      if (answer.output !== undefined) delete result.structuredContent;
      stopIfTold(answer, about.sessionID);
    },

    async "experimental.chat.messages.transform"(_, { messages }) {
      for (const part of messages.flatMap((message) => message.parts)) {
        if (part.type === "tool" && part.state.status === "error") await checkFailure(part);
      }
    },

    "experimental.session.compacting": async ({ sessionID }) => void (await send("PreCompact", sessionID)),

    async dispose() {
      await Promise.allSettled(turnEnds);
      await Promise.all([...sessions.keys()].map((id) => send("SessionEnd", id)));
    },
  };
}

export default function (pi) {
  // Settles when the agent's work is over: the turn has ended, and was not resumed.
  let work, endWork;

  const show = (ctx, text) => (ctx.hasUI ? ctx.ui.notify(text, "warning") : console.error(text));
  const call = (event) => ({ tool_use_id: event.toolCallId, tool_name: event.toolName, tool_input: event.input });

  // pi goes on without a handler that throws, so nothing after the answer may.
  function attempt(action) {
    try {
      action();
    } catch (error) {
      console.error(`sandhost: ${error}`);
    }
  }

  async function send(name, ctx, describe = () => ({})) {
    const session = () => ({ session_id: ctx.sessionManager.getSessionId(), cwd: ctx.cwd });
    const answer = await ask(name, () => ({ ...session(), ...describe() }));
    if (answer.message) attempt(() => show(ctx, answer.message));
    return answer;
  }

  pi.on("session_start", async (event, ctx) => {
    if (event.reason === "reload") return;
    const hasBegun = () => ctx.sessionManager.getEntries().some((entry) => entry.type === "message");
    await send("SessionStart", ctx, () => ({ source: hasBegun() ? "resume" : "startup" }));
  });

  pi.on("input", async (event, ctx) => {
    const describe = () => ({ prompt: event.text, automated: event.source === "extension" });
    const { refuse, prompt, context } = await send("UserPromptSubmit", ctx, describe);
    if (refuse !== undefined) {
      attempt(() => show(ctx, refuse));
      return { action: "handled" };
    }
    const message = { customType: "sandhost", content: context };
    if (context) attempt(() => pi.sendMessage(message, { deliverAs: ctx.isIdle() ? "nextTurn" : "steer" }));
    return prompt === undefined ? { action: "continue" } : { action: "transform", text: prompt };
  });

  pi.on("tool_call", async (event, ctx) => {
    const { refuse, question, input } = await send("PreToolUse", ctx, () => call(event));
    const confirm = () => {
      send("Notification", ctx, () => ({ notification_type: "permission_prompt", message: question }));
      return ctx.ui.confirm("sandhost", question, { signal: ctx.signal });
    };
    if (refuse !== undefined && !(question && ctx.hasUI && (await confirm()))) return { block: true, reason: refuse };
    if (input) replaceMembers(event.input, input);
  });

  pi.on("tool_result", async (event, ctx) => {
    const describe = () => ({ ...call(event), tool_response: textOf(event.content) });
    const answer = await send(event.isError ? "PostToolUseFailure" : "PostToolUse", ctx, describe);
    if (answer.stop) attempt(() => (ctx.abort(), show(ctx, answer.stop)));
    return { content: withAnswer(event.content, answer) };
  });

  pi.on("agent_start", (_, ctx) => {
    ctx.signal?.addEventListener("abort", () => send("Interrupt", ctx));
    work ??= new Promise((resolve) => (endWork = resolve));
  });

  pi.on("agent_end", async (event, ctx) => {
    const reason = event.messages.findLast((message) => message.role === "assistant")?.stopReason;
    const { resume } = await send("Stop", ctx, () => ({ stop_reason: reason }));
    if (resume) {
      const message = { customType: "sandhost", content: resume, display: true };
      pi.sendMessage(message, { triggerTurn: true, deliverAs: "followUp" });
    } else {
      endWork?.();
      work = undefined;
    }
  });

  pi.on("session_before_compact", async (_, ctx) => void (await send("PreCompact", ctx)));

  pi.on("session_shutdown", async (event, ctx) => {
    // `pi -p` leaves without waiting for `agent_end`. If it is not idle, it has been told to stop.
    if (!ctx.hasUI && ctx.isIdle()) await work;
    if (event.reason !== "reload") await send("SessionEnd", ctx);
  });
}

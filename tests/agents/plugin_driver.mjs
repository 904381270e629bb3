// Stands in for an agent: `node plugin_driver.mjs AGENT PLUGIN`. Each line of input is a callback's name and arguments.
// Each line of output is what it returned or threw, its arguments afterwards, and what it asked of the agent.
import { createInterface } from "node:readline";

const [agent, file] = process.argv.slice(2);
const plugin = (await import(file)).default;
const asked = [];
const noting = (name, result) => (given) => (asked.push([name, given]), result);

const LOADERS = {
  async pi() {
    const hooks = {};
    const ctx = {
      cwd: process.cwd(),
      hasUI: true,
      isIdle: () => true,
      abort: noting("abort"),
      sessionManager: { getSessionId: () => "s1", getEntries: () => [] },
      ui: { notify: noting("notify"), confirm: async (_, question) => question.includes("say yes") },
    };
    await plugin({ on: (name, hook) => (hooks[name] = (event) => hook(event, ctx)), sendMessage: noting("send") });
    return hooks;
  },
  opencode() {
    const get = async ({ path }) => ({ data: { parentID: path.id === "child" ? "s1" : undefined } });
    const client = { session: { get, abort: noting("abort") }, tui: { showToast: noting("toast") } };
    return plugin({ client, directory: process.cwd() });
  },
  async cline() {
    await plugin.setup({}, { session: { sessionId: "s1" }, workspaceInfo: { rootPath: process.cwd() } });
    return plugin.hooks;
  },
};

const hooks = await LOADERS[agent]();
for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...given] = JSON.parse(line);
  const outcome = await (async () => ({ returned: await hooks[name]?.(...given) }))().catch((error) => ({
    thrown: error.message,
  }));
  console.log(JSON.stringify({ ...outcome, given, asked: asked.splice(0) }));
}

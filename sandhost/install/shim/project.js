// It can be committed: it loads the plugin that the same command puts in the user's home, and does nothing without it.
import { existsSync } from "node:fs";
import { homedir } from "node:os";

export default async function (...given) {
  const plugin = `${homedir()}/${PLUGIN}`;
  return existsSync(plugin) ? (await import(plugin)).default(...given) : {};
}

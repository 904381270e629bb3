// Reads from the server. Whatever goes wrong becomes a `Failure`, whose message is fit to show.

import { queryString } from "./address.js";

const PATIENCE_SECONDS = 15;

export class Failure extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
    // The server is well, but has no such thing, or no longer.
    this.isWrongAddress = [400, 404, 410].includes(status);
  }
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

async function exchange(url, token, signal) {
  const timeout = AbortSignal.timeout(PATIENCE_SECONDS * 1000);
  const options = { headers: { authorization: `Bearer ${token}` }, cache: "no-store" };
  try {
    const response = await fetch(url, { ...options, signal: AbortSignal.any([signal, timeout]) });
    return [response, await response.text()];
  } catch {
    throw new Failure(
      timeout.aborted ? `The server gave no answer in ${PATIENCE_SECONDS} seconds.` : "The server cannot be reached.",
    );
  }
}

/** Once `signal` is aborted, no call returns: a late answer is never drawn. */
export function client(token, signal) {
  async function text(path, query = {}) {
    const [{ ok, status }, body] = await exchange(`v1/${path}${queryString(query)}`, token, signal);
    signal.throwIfAborted();
    if (ok) return body;
    const { error, status: stated } = parsed(body) ?? {};
    // What is not in sandhost's shape is a proxy's, and its status says nothing of the token or the address.
    if (!error || stated !== status) throw new Failure(`The server is not available: a proxy answered ${status}.`);
    throw new Failure(`${error[0].toUpperCase()}${error.slice(1)}.`, status);
  }

  async function json(path, query) {
    const answer = parsed(await text(path, query));
    if (!answer)
      throw new Failure("Something other than sandhost answered. If a proxy signed you out, reload the page.");
    return answer;
  }

  return { text, json };
}

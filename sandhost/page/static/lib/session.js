// The token. It lasts as long as the tab, and the page's other tabs share it, so that a link can open in a new one.

// One host may serve several pages, each under its own prefix.
const KEY = `sandhost:${location.pathname}`;
const SIGN_OUTS = `${KEY}:sign-outs`;
const TOKEN_FRAGMENT = "#token=";
const otherTabs = new BroadcastChannel(KEY);

export const savedToken = () => sessionStorage.getItem(KEY);
export const saveToken = (token) => sessionStorage.setItem(KEY, token);
export const dropToken = () => sessionStorage.removeItem(KEY);

/** Without the quotes, blanks and invisible characters that come with a paste from a chat or a document. */
export function pastedToken(text) {
  const token = text
    .replace(/[\p{QMark}`\p{DI}]/gu, "")
    .trim()
    .replace(/^Bearer\s+/i, "");
  return /^[!-~]+$/.test(token) ? token : null;
}

/** `sandhost ui` gives its token in the fragment, which no request carries. */
export const addressHasToken = () => location.hash.startsWith(TOKEN_FRAGMENT);

export function takeTokenFromAddress() {
  const token = location.hash.slice(TOKEN_FRAGMENT.length);
  history.replaceState(null, "", location.pathname);
  return token;
}

/** History cannot be erased. So each entry is marked, and one from before a sign-out loses its filters when revisited. */
export function markHistoryEntry() {
  const signOuts = Number(sessionStorage.getItem(SIGN_OUTS));
  const isEarlier = history.state?.signOuts < signOuts;
  history.replaceState({ signOuts }, "", isEarlier ? location.pathname : undefined);
}

export function forgetHistory() {
  sessionStorage.setItem(SIGN_OUTS, Number(sessionStorage.getItem(SIGN_OUTS)) + 1);
  markHistoryEntry();
}

export const askOtherTabs = () => otherTabs.postMessage({ wanted: true });
export const signOutOtherTabs = () => otherTabs.postMessage({ ended: savedToken() });

export function listenToOtherTabs({ onToken, onSignOut }) {
  otherTabs.onmessage = ({ data: { wanted, token, ended } }) => {
    const own = savedToken();
    if (wanted && own) otherTabs.postMessage({ token: own });
    if (token && !own) onToken(token);
    if (ended && ended === own) onSignOut();
  };
}

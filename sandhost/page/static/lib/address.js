// Where the reader is, as in `#/decisions/42` or `#/decisions?user=ci`. A fragment works under any path prefix.

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export function currentPlace() {
  const [, section, item, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s);
  return {
    section: section || "decisions",
    item: decoded(item),
    query: Object.fromEntries(new URLSearchParams(query)),
  };
}

export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const listAddress = (section, query = {}) => `#/${section}${queryString(query)}`;
export const itemAddress = (section, item, query = {}) => listAddress(`${section}/${encodeURIComponent(item)}`, query);

export const search = (filters) => listAddress("decisions", filters);

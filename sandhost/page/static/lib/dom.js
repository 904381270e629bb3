// Builds elements. Scripts and agents write much of what is shown, so a string only ever becomes text.

// What could hide or reorder text, but for line breaks, tabs and the invisible parts of an emoji.
const EMOJI_PART = String.raw`(?<=\p{Emoji})\ufe0f|(?<=[\p{ExtPict}\p{EMod}\ufe0f])\u200d(?=\p{ExtPict})`;
const INVISIBLE = new RegExp(String.raw`(?![\n\t]|${EMOJI_PART})([\p{C}\p{Zl}\p{Zp}\p{DI}])`, "gu");

const codePoint = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

/** For where no element can go: a title, or a label. */
export const plain = (text) => text.replace(INVISIBLE, (character) => `[${codePoint(character)}]`);

function textNodes(text) {
  const parts = text.replaceAll("\r\n", "\n").split(INVISIBLE);
  return parts.map((part, index) => (index % 2 ? h("span.control", codePoint(part)) : part)).filter(Boolean);
}

function append(parent, children) {
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) parent.append(child);
    else if (child || child === 0) for (const node of textNodes(String(child))) parent.append(node);
  }
  return parent;
}

/** `h("a.quiet", { href }, "text")`. The attributes may be left out; empty children and attributes are skipped. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    // The content security policy allows no `style` attribute.
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : plain(String(value)));
  }
  return append(element, children);
}

function patchChildren(shown, wanted) {
  const [before, after] = [[...shown.childNodes], [...wanted.childNodes]];
  after.forEach((node, index) => {
    const old = before[index];
    if (!old) shown.append(node);
    else if (old.cloneNode().isEqualNode(node.cloneNode())) patchChildren(old, node);
    else old.replaceWith(node);
  });
  for (const old of before.slice(after.length)) old.remove();
}

/** Sets an element's children. It keeps those that are the same, so a refresh takes no focus or selection away. */
export function fill(element, ...children) {
  patchChildren(element, append(new DocumentFragment(), children));
}

export const $ = (selector) => document.querySelector(selector);

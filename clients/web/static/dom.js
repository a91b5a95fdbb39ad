// Builds nodes from the gateway's descriptions, and applies its edits. Nothing here parses markup.

const TAGS = new Set(
  `a b blockquote br button code datalist dd del div dl dt em footer form h1 h2 h3 h4 h5 h6 header hr img input
   ins kbd label li ol option p pre s section select span strong table tbody td textarea th thead tr ul`.split(/\s+/),
);
const ATTRIBUTES = new Set(
  `alt autocapitalize autocomplete class href id list name placeholder rel required role rows scope spellcheck
   start tabindex target title type value`.split(/\s+/),
);

// Paths count our own children, so nodes that an extension or a translator adds do not shift them.
const own = new WeakMap();

export const byId = (id) => document.getElementById(id);

function set(element, name, value) {
  if (!ATTRIBUTES.has(name) && !/^(aria|data)-/.test(name)) throw new Error(`Refused the attribute ${name}`);
  if (value === null) return element.removeAttribute(name);
  if (name === "href" && !/^(#|https?:\/\/|mailto:)/i.test(value)) return;
  element.setAttribute(name, value);
  if (name === "data-share") element.style.flexGrow = value;
}

export function build(description) {
  if (typeof description === "string") return document.createTextNode(description);
  const [tag, attributes] = description;
  if (!TAGS.has(tag)) throw new Error(`Refused the element ${tag}`);
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) set(element, name, value);
  const children = description.slice(2).map(build);
  for (const child of children) element.append(child);
  own.set(element, children);
  return element;
}

export function clear(region) {
  region.replaceChildren();
  own.set(region, []);
}

export function apply(region, edits) {
  const at = (path) => path.reduce((node, index) => own.get(node)[index], region);
  const place = (parent, index, child) => {
    parent.insertBefore(child, own.get(parent)[index] ?? null);
    own.get(parent).splice(index, 0, child);
  };
  const take = (parent, index) => own.get(parent).splice(index, 1)[0];
  for (const [verb, path, first, second] of edits) {
    const node = at(path);
    if (verb === "append") node.appendData(first);
    else if (verb === "set") for (const [name, value] of Object.entries(first)) set(node, name, value);
    else if (verb === "insert") place(node, first, build(second));
    else if (verb === "remove") take(node, first).remove();
    else if (verb === "move") place(node, first, take(node, second));
    else if (verb === "replace") {
      const parent = at(path.slice(0, -1));
      take(parent, path.at(-1)).remove();
      place(parent, path.at(-1), build(first));
    }
  }
}

// Pages are built from nodes, never from markup, so that users' names and categories stay text.

export const byId = (id) => document.getElementById(id);

// Replaces a node's children. Those that are null, undefined or false are left out.
export function fill(node, ...children) {
  node.replaceChildren(...children.filter((child) => child != null && child !== false));
  return node;
}

export function element(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    const isAttribute = name.startsWith("aria-") || name === "role";
    if (isAttribute) node.setAttribute(name, value);
    else node[name] = value;
  }
  return fill(node, ...children);
}

const drawnFrom = new WeakMap();

// Fills a node with `draw(...data)` if the data changed, so that polling disturbs no reader.
export function redraw(node, draw, ...data) {
  const text = JSON.stringify(data);
  if (drawnFrom.get(node) === text) return;
  drawnFrom.set(node, text);
  keepingFocus(() => fill(node, ...draw(...data)));
}

// If `change` replaces the focused element, its successor of the same id takes the focus.
export function keepingFocus(change) {
  const { id, selectionStart, selectionEnd } = document.activeElement;
  change();
  const successor = id && byId(id);
  if (!successor || successor === document.activeElement) return;
  successor.focus({ preventScroll: true });
  if (selectionStart != null) successor.setSelectionRange?.(selectionStart, selectionEnd);
}

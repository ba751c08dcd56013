// Pages are built from nodes, never from markup, so that users' names and categories stay text.

export function element(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("aria-") || name === "role") node.setAttribute(name, value);
    else node[name] = value;
  }
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

export const byId = (id) => document.getElementById(id);

export function number(value) {
  const digits = Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  return value.toLocaleString("en", digits);
}

export const percent = (share) => `${(100 * share).toFixed(1)}%`;

export const notice = (kind, text) => element("p", { className: `notice ${kind}` }, text);

// Each row is {label, text, from, to, kind}, with `from` and `to` between 0 and 1.
export function bars(title, rows) {
  const items = rows.map(({ label, text, from, to, kind }) => {
    const bar = element("i", { className: kind });
    Object.assign(bar.style, { left: `${100 * from}%`, width: `${100 * (to - from)}%` });
    const track = element("span", { className: "track" }, bar);
    return element("li", {}, element("span", { title: label }, label), track, element("span", {}, text));
  });
  return element("ul", { className: "bars", "aria-label": title }, ...items);
}

export function fileDrop(text, accept, use) {
  const input = element("input", { type: "file", accept });
  const zone = element("label", { className: "drop" }, text, input);
  input.onchange = () => {
    if (input.files[0]) use(input.files[0]);
    input.value = "";
  };
  zone.ondragover = (event) => event.preventDefault();
  zone.ondrop = (event) => {
    event.preventDefault();
    if (event.dataTransfer.files[0]) use(event.dataTransfer.files[0]);
  };
  return zone;
}

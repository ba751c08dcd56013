// Small parts that several views use.
import { element } from "./dom.js";

export const muted = (text) => element("p", { className: "muted" }, text);

export const chip = (text, kind = "") => element("span", { className: `chip ${kind}` }, text);

export const button = (text, onclick) => element("button", { type: "button", onclick }, text);

// `kind` is "warning" or "error".
export const notice = (kind, text) => element("p", { className: `notice ${kind}` }, text);

// The server's messages about a field are worded to follow its name.
export function notices(kind, findings) {
  return findings.map(({ field, message }) => {
    if (!field) return notice(kind, message);
    const isPredicate = /^(is|has|must|needs|was) /.test(message);
    return notice(kind, `${field}${isPredicate ? "" : ":"} ${message}`);
  });
}

// A bar within its track, with `from` and `to` between 0 and 1.
export function bar(kind, from, to) {
  const node = element("i", { className: kind });
  Object.assign(node.style, { left: `${100 * from}%`, width: `${100 * (to - from)}%` });
  return node;
}

// Each row is {label, bars, text}.
export function barChart(title, rows) {
  const items = rows.map(({ label, bars, text }) =>
    element(
      "li",
      {},
      element("span", { title: label }, label),
      element("span", { className: "track" }, ...bars),
      element("span", {}, text),
    ),
  );
  return element("ul", { className: "bars", "aria-label": title }, ...items);
}

export function fileDrop(text, accept, use) {
  const input = element("input", { type: "file", id: "file", accept });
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

// A line for a terminal, under its title and beside a button that copies it.
export function command(id, title, text) {
  const line = element("pre", { id, tabIndex: 0 }, text);
  const copy = button("Copy", () => {
    // Only HTTPS and localhost have the clipboard. Elsewhere the selection is left for Ctrl-C.
    getSelection().selectAllChildren(line);
    return navigator.clipboard?.writeText(text);
  });
  Object.assign(copy, { id: `${id}-copy`, className: "small", ariaLabel: `Copy: ${title}` });
  const head = element("div", { className: "head" }, element("h4", {}, title), copy);
  return element("div", { className: "command" }, head, line);
}

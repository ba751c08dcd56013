// The table of a model's versions.
import { addressOf } from "./address.js";
import { element } from "./dom.js";
import { date, scores, traffic } from "./format.js";
import { chip, notice } from "./widgets.js";

function versionRow(name, entry, scoreNames) {
  const { version, state, labels } = entry;
  const cell = (content, className = "") => element("td", { className }, content);
  const href = addressOf({ name, version });
  const link = element(
    "a",
    { id: `try-${version}`, href, ariaLabel: `Try version ${version}` },
    "Try",
  );
  const own = scores(entry.metrics);
  const figures = [
    ...scoreNames.map((score) => own.get(score) ?? "–"),
    ...Object.values(traffic(entry)),
  ];
  const fault = element("td", { colSpan: figures.length + 1 }, notice("error", entry.fault));
  const details = [cell(date(entry.created)), ...figures.map((text) => cell(text, "figure"))];
  return element(
    "tr",
    {},
    element("th", { scope: "row" }, String(version)),
    cell(state !== "bad" && link),
    cell(chip(state, state)),
    cell(labels.join(", ") || "–"),
    ...(state === "bad" ? [fault] : details),
  );
}

export function versionTable({ model, versions }) {
  const scoreNames = [...new Set(versions.flatMap(({ metrics }) => [...scores(metrics).keys()]))];
  const heading = (className) => (text) => element("th", { scope: "col", className }, text);
  const head = element(
    "tr",
    {},
    element("th", { scope: "col", colSpan: 2 }, "version"),
    ...["state", "labels", "created"].map(heading("")),
    ...[...scoreNames, ...Object.keys(traffic(versions[0]))].map(heading("figure")),
  );
  const rows = versions.map((entry) => versionRow(model, entry, scoreNames));
  return [element("thead", {}, head), element("tbody", {}, ...rows)];
}

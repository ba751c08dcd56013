// The head of the page: the version's name, scores and caveats.
import { versionUrl } from "./api.js";
import { byId, element, redraw } from "./dom.js";
import { counted, scores } from "./format.js";
import { chip, notice } from "./widgets.js";

const FEW_NOTES = 2;
const WARNING = /^warning: /;

// Training writes a note for each column. Of so many, only the warnings stand in the open.
function notes(card) {
  const all = card.notes ?? [];
  const warnings = all
    .filter((note) => WARNING.test(note))
    .map((note) => notice("warning", note.replace(WARNING, "")));
  const others = all.filter((note) => !WARNING.test(note));
  if (others.length <= FEW_NOTES) {
    return [...warnings, ...others.map((note) => element("p", { className: "note" }, note))];
  }
  const list = element("ul", {}, ...others.map((note) => element("li", {}, note)));
  const summary = element("summary", {}, `${counted(others.length, "note")} from training`);
  return [...warnings, element("details", {}, summary, list)];
}

function about(card, state) {
  const stateChip = state !== "ok" && chip(state, state);
  const figures = [...scores(card.metrics)].map(([name, text]) => `${name} ${text} · `);
  // With `opener`, the new tab gets a copy of this tab's key.
  const link = { href: versionUrl(card, "report"), target: "_blank", rel: "opener" };
  return [
    element("h2", {}, card.name, chip(`version ${card.version}`), stateChip),
    element("p", {}, card.description),
    element("p", { className: "muted" }, ...figures, element("a", link, "Training report")),
    ...notes(card),
  ];
}

export function showAbout(card, entry) {
  const draw = () => about(card, entry.state);
  redraw(byId("about"), draw, card.name, card.version, card.created, entry.state);
  redraw(byId("credit"), (credit) => [credit], card.credit);
}

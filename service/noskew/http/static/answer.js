// Shows a prediction.
import { bars, element, notice, number, percent } from "./dom.js";

const MOST_CLASSES = 10;

export function showAnswer(card, reply) {
  const classifies = "confidence" in reply;
  const value = classifies ? String(reply.prediction) : number(reply.prediction);
  const unit = card.target_unit === "%" ? " (1 is 100%)" : card.target_unit ? ` (${card.target_unit})` : "";
  const nodes = [element("h3", {}, `Predicted ${card.target}${unit}`), element("p", { id: "prediction" }, value)];
  if (reply.interval) {
    const [lower, upper] = reply.interval.map(number);
    nodes.push(element("p", { id: "interval", className: "muted" }, `90% interval: ${lower} to ${upper}`));
  }
  if (classifies) {
    let shares = card.classes.map((label) => [String(label), reply.probabilities[label]]);
    if (shares.length > MOST_CLASSES) shares = shares.sort((a, b) => b[1] - a[1]).slice(0, MOST_CLASSES);
    const rows = shares.map(([label, share]) => ({
      label,
      text: percent(share),
      from: 0,
      to: share,
      kind: label === value ? "up" : "rest",
    }));
    nodes.push(bars("Probabilities", rows));
  }
  return nodes;
}

export const notices = (kind, found) =>
  found.map(({ field, message }) => notice(kind, field && message.match(/^(is|has|must|needs|was) /) ? `${field} ${message}` : message));

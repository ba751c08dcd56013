// Shows a prediction, and a classifier's probabilities.
import { element } from "./dom.js";
import { number, percent } from "./format.js";
import { bar, barChart, muted, notices } from "./widgets.js";

const MOST_CLASSES = 10;

// The class's key in `probabilities`, where the number 1.0 is "1.0".
function keyOf(label, reply) {
  const keys = Object.keys(reply.probabilities);
  return keys.find((key) => key === String(label)) ?? keys.find((key) => Number(key) === label);
}

function title(card) {
  const statistic = card.predicts ? `${card.predicts} ` : "";
  const unit = card.target_unit === "%" ? "1 is 100%" : card.target_unit;
  return `Predicted ${statistic}${card.target}${unit ? ` (${unit})` : ""}`;
}

function interval(card, reply) {
  const [lower, upper] = reply.interval.map(number);
  const text = `${number(100 * card.interval.coverage)}% interval: ${lower} to ${upper}`;
  return element("p", { id: "interval", className: "muted" }, text);
}

// With a threshold, the answer need not be the likeliest class.
function likelihood(card, reply) {
  const share = reply.probabilities[keyOf(reply.prediction, reply)];
  if (card.threshold == null) return muted(`Probability ${percent(share)}`);
  const positive = keyOf(card.positive, reply);
  const [found, threshold] = [reply.probabilities[positive], card.threshold];
  const verb = reply.prediction === card.positive ? "reaches" : "is below";
  const rule =
    `The probability of ${positive}, ${number(100 * found)}%, ` +
    `${verb} this model's threshold of ${number(100 * threshold)}%.`;
  return muted(share < 0.5 ? `Not the likeliest class. ${rule}` : rule);
}

export function answer(card, reply) {
  const value = card.classes ? keyOf(reply.prediction, reply) : number(reply.prediction);
  return [
    element("h3", {}, title(card)),
    element("p", { id: "prediction" }, value),
    reply.interval && interval(card, reply),
    card.classes && likelihood(card, reply),
    ...notices("warning", reply.warnings),
  ];
}

export function probabilities(card, reply) {
  if (!card.classes) return [];
  let shares = Object.entries(reply.probabilities);
  if (shares.length > MOST_CLASSES) {
    shares = shares.sort((a, b) => b[1] - a[1]).slice(0, MOST_CLASSES);
  }
  const answered = keyOf(reply.prediction, reply);
  const positive = card.threshold == null ? null : keyOf(card.positive, reply);
  const rows = shares.map(([label, share]) => ({
    label,
    text: percent(share),
    bars: [
      bar(label === answered ? "up" : "rest", 0, share),
      label === positive && bar("threshold", card.threshold, card.threshold),
    ],
  }));
  return [element("h3", {}, "Probabilities"), barChart("Probabilities", rows)];
}

// Shows an explanation: each field's contribution, or the parts of a picture that mattered.
import { element } from "./dom.js";
import { number, percent } from "./format.js";
import { pixelCanvas } from "./pixels.js";
import { bar, barChart, muted } from "./widgets.js";

const MOST_BARS = 10;
const BLUE = [70, 150, 255];
const ORANGE = [255, 140, 40];

// The largest as [field, amount], and then the sum of the others.
function largest(contributions) {
  const ranked = Object.entries(contributions).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  if (ranked.length <= MOST_BARS + 1) return ranked;
  const others = ranked.slice(MOST_BARS);
  const sum = others.reduce((total, [, amount]) => total + amount, 0);
  return [...ranked.slice(0, MOST_BARS), [`${others.length} others`, sum]];
}

function forTable(explanation) {
  const classifies = "class" in explanation;
  const amounts = largest(explanation.contributions);
  const span = 2 * Math.max(...amounts.map(([, amount]) => Math.abs(amount)), Number.MIN_VALUE);
  const rows = amounts.map(([label, amount]) => {
    const size = classifies ? `${(100 * amount).toFixed(1)} pts` : number(+amount.toPrecision(3));
    const end = 0.5 + amount / span;
    return {
      label,
      text: amount > 0 ? `+${size}` : size,
      bars: [amount < 0 ? bar("down", end, 0.5) : bar("up", 0.5, end)],
    };
  });
  const { baseline } = explanation;
  const typical = classifies ? `${percent(baseline)} for ${explanation.class}` : number(baseline);
  return [
    muted(`What each field adds to a typical record's ${typical}.`),
    barChart("Contributions", rows),
  ];
}

function forPicture({ pixels, saliency }) {
  const figure = (caption, values) => {
    const canvas = pixelCanvas(caption, pixels[0].length, pixels.length, values);
    return element("figure", {}, canvas, element("figcaption", {}, caption));
  };
  const colours = pixels.flat().map((pixel) => (pixel.length ? pixel : [pixel, pixel, pixel]));
  const tinted = saliency.flat().flatMap((weight, pixel) => {
    const tint = weight > 0 ? BLUE : ORANGE;
    return tint.map((level, channel) => Math.abs(weight) * level + 0.3 * colours[pixel][channel]);
  });
  const seen = figure("What the network saw", pixels.flat(2));
  const mattered = figure("What mattered: blue for, orange against", tinted);
  return [element("div", { className: "figures" }, seen, mattered)];
}

export function reasons(explanation) {
  const draw = explanation.saliency ? forPicture : forTable;
  return [element("h3", {}, "Why"), ...draw(explanation)];
}

// Numbers, dates and scores as text.

export function number(value) {
  const isLarge = Math.abs(value) >= 1000;
  const digits = isLarge ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  return value.toLocaleString("en", digits);
}

// Only exactly none and exactly all are 0% and 100%.
export function percent(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  if (share >= 0.9995 && share < 1) return ">99.9%";
  return `${(100 * share).toFixed(1)}%`;
}

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

const milliseconds = (time) => (time == null ? "–" : `${Number(time.toPrecision(2))} ms`);

// In the browser's time zone.
export function date(isoText) {
  if (!isoText) return "–";
  return new Date(isoText).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
}

// The scores that the page shows. The training report has the others.
const SCORES = {
  rmse: ["RMSE", number],
  mae: ["MAE", number],
  r2: ["R²", number],
  interval_coverage: ["interval coverage", percent],
  auc: ["AUC", number],
  average_precision: ["average precision", number],
  precision: ["precision", percent],
  recall: ["recall", percent],
  accuracy: ["accuracy", percent],
};

// A Map from each score's name to its text.
export function scores(metrics) {
  const present = Object.entries(SCORES).filter(([key]) => metrics?.[key] != null);
  return new Map(present.map(([key, [name, format]]) => [name, format(metrics[key])]));
}

// The counts and latencies in a version's status, by their names.
export function traffic(entry) {
  return {
    requests: number(entry.requests),
    errors: number(entry.errors),
    median: milliseconds(entry.median_ms),
    p99: milliseconds(entry.p99_ms),
  };
}

// A version's recent inputs and predictions, as histograms beside those of its training rows.
import { callForJson, versionUrl } from "./api.js";
import { byId, element, redraw } from "./dom.js";
import { counted, number } from "./format.js";
import { bar, barChart, chip, muted, notice } from "./widgets.js";

const MOST_HISTOGRAMS = 24;
const MOST_BINS = 14;
const LEGEND =
  "Each bin has its share of training rows in grey, and of recent rows in colour. " +
  "The score beside each name is the population stability index.";

const sum = (values) => values.reduce((total, value) => total + value, 0);

// Each bin is {label, trained, recent}, with shares of the rows.
function binsOf(drift) {
  const [trainedRows, recentRows] = [sum(drift.trained) || 1, sum(drift.recent) || 1];
  const size = (bin) => Math.max(bin.trained, bin.recent);
  const bins = drift.bins
    .map((label, n) => ({
      label: String(label),
      trained: drift.trained[n] / trainedRows,
      recent: drift.recent[n] / recentRows,
    }))
    .filter(size);
  if (bins.length <= MOST_BINS) return bins;
  const smallest = bins.toSorted((a, b) => size(b) - size(a)).slice(MOST_BINS - 1);
  const merged = {
    label: `${smallest.length} more`,
    trained: sum(smallest.map((bin) => bin.trained)),
    recent: sum(smallest.map((bin) => bin.recent)),
  };
  return [...bins.filter((bin) => !smallest.includes(bin)), merged];
}

function histogram(title, drift) {
  const bins = binsOf(drift);
  const largest = Math.max(...bins.flatMap((bin) => [bin.trained, bin.recent]));
  const rows = bins.map(({ label, trained, recent }) => ({
    label,
    text: `${Math.round(100 * trained)} → ${Math.round(100 * recent)}%`,
    bars: [
      bar("upper rest", 0, trained / largest),
      bar(drift.drifted ? "lower down" : "lower up", 0, recent / largest),
    ],
  }));
  const name = element("h4", {}, title, drift.drifted && chip("drifted", "drifted"));
  const score = `${drift.score.toFixed(2)}, limit ${drift.threshold.toFixed(2)}`;
  const head = element("div", { className: "head" }, name, element("small", {}, score));
  return element("div", { className: "histogram" }, head, barChart(`Drift of ${title}`, rows));
}

function verdict(report) {
  const rows = `The last ${counted(report.rows, "row")}`;
  const fields = Object.values(report.features);
  const driftedCount = fields.filter(({ drifted }) => drifted).length;
  const places = [
    driftedCount > 0 && `${driftedCount} of ${counted(fields.length, "field")}`,
    report.prediction?.drifted && "their predictions",
  ].filter(Boolean);
  if (!places.length) return element("p", {}, `${rows} look like the training rows.`);
  return notice("warning", `${rows} differ from the training rows in ${places.join(" and in ")}.`);
}

function histograms(report) {
  const title = element("h3", {}, `Drift of version ${report.version}`);
  const excess = ([, drift]) => drift.score / drift.threshold;
  const fields = Object.entries(report.features).sort((a, b) => excess(b) - excess(a));
  if (!fields.length && !report.prediction) return [title, muted(`No verdict: ${report.message}.`)];
  const charts = fields.slice(0, MOST_HISTOGRAMS).map(([name, drift]) => histogram(name, drift));
  if (report.prediction) charts.unshift(histogram("the predictions", report.prediction));
  const hiddenCount = fields.length - MOST_HISTOGRAMS;
  return [
    title,
    report.message ? muted(`No verdict: ${report.message}.`) : verdict(report),
    muted(LEGEND),
    element("div", { className: "histograms" }, ...charts),
    hiddenCount > 0 && muted(`The ${number(hiddenCount)} fields that drifted least are not shown.`),
  ];
}

let drawn = { card: null, traffic: null };

// Drift costs the server more than the status does, so it is read only after new traffic.
export async function showDrift(status, card) {
  const entry = status.versions.find(({ version }) => version === card.version);
  const traffic = [entry.rows, status.shadow?.disagreement.rows].join();
  if (drawn.card === card && drawn.traffic === traffic) return;
  if (drawn.card !== card) redraw(byId("drift"), () => [muted("Reading drift…")]);
  drawn = { card, traffic: null };
  redraw(byId("drift"), histograms, await callForJson(versionUrl(card, "drift")));
  drawn = { card, traffic };
}

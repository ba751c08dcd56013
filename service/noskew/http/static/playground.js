// Picks a model, and shows what all models have: the card, the curl command and drift.
import { call, key, problems } from "./api.js";
import { bars, byId, element, notice, number, percent } from "./dom.js";
import { showPicture } from "./picture.js";
import { showTable } from "./table.js";

const METRICS = { mae: "MAE", r2: "R²", accuracy: "accuracy", interval_coverage: "interval coverage" };

function complain(text) {
  byId("trouble").hidden = !text;
  byId("trouble").textContent = text;
}

async function read(path) {
  const reply = await call(path);
  if (!reply.ok) throw new Error((await problems(reply))[0].message);
  return reply.json();
}

async function showDrift(path) {
  const { rows, drifted, features, message } = await read(path("drift"));
  if (message) return byId("drift").replaceChildren(element("p", { className: "muted" }, `No verdict: ${message}.`));
  const ranked = Object.entries(features).sort((a, b) => b[1].score / b[1].threshold - a[1].score / a[1].threshold);
  const items = ranked.slice(0, 6).map(([label, found]) => ({
    label,
    text: found.score.toFixed(2) + (found.drifted ? " drifted" : ""),
    from: 0,
    to: Math.min(1, found.score / found.threshold / 2),
    kind: found.drifted ? "down" : "rest",
  }));
  const verdict = drifted
    ? notice("warning", `The last ${rows} rows differ from the training rows.`)
    : element("p", { className: "muted" }, `The last ${rows} rows look like the training rows.`);
  byId("drift").replaceChildren(verdict, bars("Drift scores", items));
}

// A plain link cannot carry the key, so with one the report is fetched first.
async function openReport(event) {
  if (!key()) return;
  event.preventDefault();
  const reply = await call(event.target.href);
  const frame = element("iframe", { title: "Training report", sandbox: "", srcdoc: await reply.text() });
  const close = element("form", { method: "dialog" }, element("button", {}, "Close"));
  const dialog = element("dialog", { className: "report", onclose: () => dialog.remove() }, close, frame);
  document.body.append(dialog);
  dialog.showModal();
}

async function show(name) {
  const path = (verb) => `models/${name}/${verb}`;
  const card = await read(`models/${name}`);
  if (name !== byId("model").value) return;
  complain("");
  history.replaceState(null, "", `#${name}`);
  const scores = Object.entries(METRICS).filter(([metric]) => metric in card.metrics);
  const shown = (metric) => (["mae", "r2"].includes(metric) ? number : percent)(card.metrics[metric]);
  byId("name").textContent = name;
  byId("version").textContent = `version ${card.version}`;
  byId("description").textContent = card.description;
  byId("metrics").textContent = scores.map(([metric, label]) => `${label} ${shown(metric)} · `).join("");
  byId("report").href = path("report");
  byId("recheck").onclick = () => showDrift(path);
  // Fresh panes, so that a late reply about the last model has nowhere to show.
  const panes = {};
  for (const id of ["input", "answer", "reasons", "curl"]) byId(id).replaceWith((panes[id] = byId(id).cloneNode()));
  byId("workspace").hidden = false;
  await Promise.all([(card.image ? showPicture : showTable)(card, path, panes), showDrift(path)]);
}

window.onunhandledrejection = ({ reason }) => complain(`That failed: ${reason.message}`);
byId("report").onclick = openReport;
byId("copy").onclick = () => {
  getSelection().selectAllChildren(byId("curl"));
  return navigator.clipboard?.writeText(byId("curl").textContent);
};
byId("model").onchange = ({ target }) => show(target.value);

read("models").then(({ models }) => {
  if (!models.length) return complain("There are no models yet. Train one with noskew train, and reload.");
  const options = models.map(({ name }) => element("option", { selected: `#${name}` === location.hash }, name));
  byId("model").replaceChildren(...options);
  return show(byId("model").value);
});

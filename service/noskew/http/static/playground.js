// Keeps the page in step with its address and with the server: which model, version and view.
import { showAbout } from "./about.js";
import { addressOf, readAddress } from "./address.js";
import { callForJson, oneAtATime } from "./api.js";
import { byId, element, fill, keepingFocus, redraw } from "./dom.js";
import { pictureInput } from "./picture.js";
import { showService } from "./service.js";
import { tableInput } from "./table.js";
import { Trial } from "./trial.js";
import { notice } from "./widgets.js";

const POLL_MS = 2000;

// The version on screen, or null: {card, trial}.
let shown = null;
// What was typed or drawn. It outlives a change of version, but not of model.
let entered = {};
let enteredFor = null;

function showTrouble(text) {
  redraw(byId("trouble"), () => [text && notice("error", text)], text);
}

function closeVersion() {
  shown?.trial.close();
  shown = null;
  byId("workspace").hidden = true;
}

function openVersion(card) {
  shown?.trial.close();
  shown = { card, trial: new Trial(card) };
  if (enteredFor !== card.name) entered = {};
  enteredFor = card.name;
  byId("workspace").hidden = false;
  const input = card.image ? pictureInput : tableInput;
  keepingFocus(() => fill(byId("input"), ...input(card, shown.trial, entered)));
}

// `choices` is a list of [value, text].
function showPicker(id, choices, chosen) {
  const options = () => choices.map(([value, text]) => element("option", { value }, text));
  redraw(byId(id), options, choices);
  if (byId(id).value !== chosen) byId(id).value = chosen;
}

function showModelPicker(models, address) {
  const names = new Set([...models.map(({ name }) => name), address.name]);
  const choices = [...names].map((name) => [name, name]);
  showPicker("model", choices, address.name);
}

function showVersionPicker(status, address) {
  const usable = status.versions.filter(({ state }) => state !== "bad");
  const choices = usable.map(({ version, state }) => [
    String(version),
    state === "ok" ? `version ${version}` : `version ${version} (${state})`,
  ]);
  showPicker("version", [["", "follow live"], ...choices], address.version ?? "");
}

function showView(address) {
  const inService = address.view === "service";
  byId("try").hidden = inService;
  byId("service").hidden = !inService;
  byId("try-link").href = addressOf({ ...address, view: null });
  byId("try-link").ariaCurrent = inService ? null : "page";
  byId("service-link").href = addressOf({ ...address, view: "service" });
  byId("service-link").ariaCurrent = inService ? "page" : null;
}

// The status entry of the version that the address asks for.
function chooseVersion(status, address) {
  const wanted = address.version ?? status.live;
  const entry = status.versions.find(({ version }) => String(version) === String(wanted));
  if (entry && entry.state !== "bad") return entry;
  closeVersion();
  const model = status.model;
  if (entry) throw new Error(`Version ${wanted} of ${model} cannot be served: ${entry.fault}`);
  if (wanted) throw new Error(`${model} has no version ${wanted}.`);
  const faults = status.versions.filter(({ fault }) => fault);
  const causes = faults.map(({ version, fault }) => ` Version ${version}: ${fault}`);
  throw new Error(`No version of ${model} is live.${causes.join("")}`);
}

// A model that is deleted and trained again has a new version 1, which only its date tells apart.
function isShown(name, { version, created }) {
  const card = shown?.card;
  return (
    card?.name === name && card.version === version && (card.created ?? "") === (created ?? "")
  );
}

async function followServer() {
  const { models } = await callForJson("models");
  if (!readAddress().name) {
    if (!models.length) throw new Error("There are no models yet. Train one with noskew train.");
    history.replaceState(null, "", addressOf({ name: models[0].name }));
  }
  const hash = location.hash;
  const address = readAddress();
  showModelPicker(models, address);
  showView(address);

  // If the address changes during a request, another round is waiting, and this one ends.
  const modelUrl = `models/${encodeURIComponent(address.name)}`;
  const status = await callForJson(`${modelUrl}/status`);
  if (location.hash !== hash) return;
  showVersionPicker(status, address);
  const entry = chooseVersion(status, address);
  if (!isShown(address.name, entry)) {
    const card = await callForJson(`${modelUrl}?version=${entry.version}`);
    if (location.hash !== hash) return;
    openVersion(card);
  }
  showAbout(shown.card, entry);
  if (address.view === "service") await showService(status, shown.card);
}

const refresh = oneAtATime(async () => {
  try {
    await followServer();
    showTrouble(null);
  } catch (failure) {
    if (failure.status === 404) closeVersion();
    showTrouble(failure.message);
  }
});

window.onhashchange = ({ oldURL }) => {
  const address = readAddress();
  const earlier = readAddress(new URL(oldURL).hash);
  if (address.name !== earlier.name || address.version !== earlier.version) closeVersion();
  showView(address);
  refresh();
};
byId("model").onchange = ({ target }) => {
  location.hash = addressOf({ ...readAddress(), name: target.value, version: null });
};
byId("version").onchange = ({ target }) => {
  location.hash = addressOf({ ...readAddress(), version: target.value });
};

const refreshIfVisible = () => document.hidden || refresh();
document.onvisibilitychange = refreshIfVisible;
setInterval(refreshIfVisible, POLL_MS);
refresh();

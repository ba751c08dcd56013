// The live version, the canary and the shadow, side by side.
import { element } from "./dom.js";
import { counted, number, percent, traffic } from "./format.js";
import { chip, muted, notice } from "./widgets.js";

// `figures` maps each name to its text.
function figureList(figures) {
  const items = Object.entries(figures).map(([name, text]) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, text)),
  );
  return element("dl", {}, ...items);
}

function disagreement({ rows, mean }, classifies) {
  if (mean == null) return muted("No rows were compared with the live version yet.");
  const compared = counted(rows, "row");
  const size = element("strong", {}, classifies ? percent(mean) : number(mean));
  if (classifies) {
    return element("p", {}, size, ` of ${compared} got another class than from the live version.`);
  }
  return element(
    "p",
    {},
    "Differs by ",
    size,
    ` from the live version on average, in ${compared}.`,
  );
}

function roleCard(role, version, ...content) {
  const title = element("h3", {}, chip(role, role), version ? `Version ${version}` : "None");
  return element("section", { id: role, className: "card role" }, title, ...content);
}

function liveCard(status) {
  const entry = status.versions.find(({ version }) => version === status.live);
  if (!entry) return roleCard("live", null, muted("Requests must name a version."));
  const canaryShare = status.canary && !status.canary.fault ? status.canary.share : 0;
  const share = muted(`Answers ${number(100 - canaryShare)}% of requests.`);
  return roleCard("live", entry.version, share, figureList(traffic(entry)));
}

function canaryCard({ canary, versions }, classifies) {
  if (!canary) return roleCard("canary", null, muted("A canary answers a share of the requests."));
  const entry = versions.find(({ version }) => version === canary.version);
  const share = `${number(canary.share)}% of requests`;
  return roleCard(
    "canary",
    canary.version,
    canary.fault
      ? notice("error", `Gave back its ${share}: ${canary.fault}`)
      : muted(`Answers ${share}.`),
    entry && figureList(traffic(entry)),
    disagreement(canary.disagreement, classifies),
  );
}

function shadowCard({ shadow }, classifies) {
  if (!shadow) return roleCard("shadow", null, muted("A shadow scores a copy of the traffic."));
  const { rows, failed, dropped } = shadow.disagreement;
  return roleCard(
    "shadow",
    shadow.version,
    shadow.fault ? notice("error", shadow.fault) : muted("Scores a copy of the traffic."),
    figureList({ compared: number(rows), failed: number(failed), dropped: number(dropped) }),
    disagreement(shadow.disagreement, classifies),
  );
}

export function roles(status, classifies) {
  return [liveCard(status), canaryCard(status, classifies), shadowCard(status, classifies)];
}

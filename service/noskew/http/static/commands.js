// The commands that change what is served. No route does that, so the page only shows them.
import { command } from "./widgets.js";

// Each is [title, line], for the shown version or, if that is live, for the newest other one.
export function nextSteps(status, card) {
  const { model, live, canary, shadow } = status;
  const others = status.versions.filter(
    ({ state, version }) => state !== "bad" && version !== live,
  );
  const candidate = card.version === live ? others[0]?.version : card.version;
  const label = `noskew label ${model}`;
  const found = [];
  if (candidate > live && shadow?.version !== candidate && canary?.version !== candidate) {
    found.push([`Shadow version ${candidate}`, `${label} shadow ${candidate}`]);
  }
  if (candidate > live && canary?.version !== candidate) {
    found.push([`Make version ${candidate} a canary`, `${label} canary ${candidate} --share 10`]);
  }
  if (candidate) {
    const verb = candidate > live ? "Promote" : "Roll back to";
    found.push([`${verb} version ${candidate}`, `${label} default ${candidate}`]);
  } else {
    const publish = card.image ? "import MODEL" : "train FILE --target COLUMN";
    found.push(["Stage another version", `noskew ${publish} --name ${model} --stage`]);
  }
  if (canary) found.push(["End the canary", `${label} canary --remove`]);
  if (shadow) found.push(["End the shadow", `${label} shadow --remove`]);
  return found;
}

export const commands = (steps) =>
  steps.map(([title, line], n) => command(`command-${n}`, title, line));

// The view "In service".
import { commands, nextSteps } from "./commands.js";
import { byId, redraw } from "./dom.js";
import { showDrift } from "./drift.js";
import { roles } from "./roles.js";
import { versionTable } from "./versions.js";

export async function showService(status, card) {
  redraw(byId("roles"), roles, status, Boolean(card.classes));
  redraw(byId("versions"), versionTable, status);
  redraw(byId("commands"), commands, nextSteps(status, card));
  await showDrift(status, card);
}

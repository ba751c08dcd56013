// The API key, which is kept until the tab closes.
import { element } from "./dom.js";

export const key = () => sessionStorage.getItem("noskew-key");

let asking = null;

// Requests that are refused together share one dialog.
export function askForKey() {
  asking ??= new Promise((resolve) => {
    const title = key() ? "That key was refused" : "This server needs its API key";
    const input = element("input", { type: "password", required: true, pattern: "[ -~]+" });
    const form = element(
      "form",
      { method: "dialog" },
      element("h2", {}, title),
      element("label", {}, "API key ", input),
      element("button", {}, "Continue"),
    );
    const dialog = element("dialog", { "aria-label": title }, form);
    dialog.onclose = () => {
      sessionStorage.setItem("noskew-key", input.value.replace(/[^ -~]/g, "").trim());
      dialog.remove();
      asking = null;
      resolve();
    };
    document.body.append(dialog);
    dialog.showModal();
  });
  return asking;
}

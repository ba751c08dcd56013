// Calls the server, and asks for the API key when the server wants one.
import { element } from "./dom.js";

export const key = () => sessionStorage.getItem("noskew-key");

let asking = null;

function askForKey(refused) {
  asking ??= new Promise((resolve) => {
    const input = element("input", { type: "password", id: "key", required: true, pattern: "[ -~]+" });
    const form = element(
      "form",
      { method: "dialog" },
      element("h2", {}, refused ? "That key was refused" : "This server needs its API key"),
      element("label", {}, "API key ", input),
      element("button", {}, "Continue"),
    );
    const dialog = element("dialog", {}, form);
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

export async function call(path, options = {}) {
  for (;;) {
    const headers = { ...options.headers, ...(key() && { Authorization: `Bearer ${key()}` }) };
    const reply = await fetch(path, { ...options, headers });
    if (reply.status !== 401) return reply;
    await askForKey(Boolean(key()));
  }
}

// A refusal as a list of {field, message}.
export async function problems(reply) {
  const { detail } = await reply.json();
  return Array.isArray(detail) ? detail.map(({ field, msg }) => ({ field, message: msg })) : [{ message: detail }];
}

// Runs `work` for the latest argument only, and never two at once.
export function latest(work) {
  let busy = false;
  let waiting = null;
  return async (...given) => {
    waiting = given;
    if (busy) return;
    busy = true;
    try {
      while (waiting) {
        const next = waiting;
        waiting = null;
        await work(...next);
      }
    } finally {
      busy = false;
    }
  };
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function curl(path, option, value) {
  const auth = key() ? ' \\\n  -H "Authorization: Bearer $NOSKEW_API_KEY"' : "";
  return `curl ${quoted(new URL(path, location.href).href)}${auth} \\\n  ${option} ${quoted(value)}`;
}

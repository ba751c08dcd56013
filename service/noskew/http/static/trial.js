// Tries inputs on one version, such that what is on screen belongs to the latest input.
//
// A new input marks the panes busy at once, which dims and then hides them. Only a reply to the
// latest input fills them again. Any other reply is dropped.
import { answer, probabilities } from "./answer.js";
import { callForJson, oneAtATime, trialUrl, versionUrl } from "./api.js";
import { byId, fill } from "./dom.js";
import { key } from "./key.js";
import { reasons } from "./reasons.js";
import { command, muted, notices } from "./widgets.js";

const PANES = ["answer", "probabilities", "reasons"];
const RETRY_MS = 1000;
const WAIT_SECONDS = 60;

function show(pane, ...nodes) {
  fill(byId(pane), ...nodes).ariaBusy = "false";
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function curl(card, body) {
  const url = new URL(versionUrl(card, "predict"), location.href);
  const lines = [`curl ${quoted(url.href)}`];
  if (key()) lines.push('-H "Authorization: Bearer $NOSKEW_API_KEY"');
  if (body instanceof File) lines.push(`--data-binary ${quoted(`@${body.name}`)}`);
  else lines.push(`-d ${quoted(body)}`);
  return lines.join(" \\\n  ");
}

export class Trial {
  #card;
  #latest = null;

  constructor(card) {
    this.#card = card;
    this.clear();
  }

  // `body` is a text or a File. `onFindings(kind, findings)` gets its warnings or errors.
  send(body, onFindings = () => {}) {
    this.#latest = { body, onFindings };
    for (const pane of PANES) byId(pane).ariaBusy = "true";
    fill(byId("request"), command("curl", "The same request", curl(this.#card, body)));
    this.#predict(this.#latest);
  }

  // Shows these nodes in place of an answer.
  clear(...nodes) {
    this.close();
    fill(byId("request"));
    this.#showOnly(...nodes);
  }

  close() {
    this.#latest = null;
  }

  #showOnly(...nodes) {
    for (const pane of PANES) show(pane);
    show("answer", ...nodes);
  }

  // Returns {reply} or {failure}, or null if the input is no longer the latest.
  async #post(route, input) {
    if (input !== this.#latest) return null;
    const options = { method: "POST", body: input.body, seconds: WAIT_SECONDS };
    const outcome = await callForJson(trialUrl(this.#card, route), options).then(
      (reply) => ({ reply }),
      (failure) => ({ failure }),
    );
    return input === this.#latest ? outcome : null;
  }

  #predict = oneAtATime(async (input) => {
    const { reply, failure } = (await this.#post("predict", input)) ?? {};
    if (reply) {
      input.onFindings("warning", reply.warnings);
      show("answer", ...answer(this.#card, reply));
      show("probabilities", ...probabilities(this.#card, reply));
      this.#explain(input);
    } else if (failure) {
      input.onFindings("error", failure.findings);
      const title = failure.status === 422 ? "No answer until the input is fixed." : "No answer.";
      this.#showOnly(muted(title), ...notices("error", failure.findings));
      if (failure.isTemporary) this.#retry(this.#predict, input);
    }
  });

  #explain = oneAtATime(async (input) => {
    const { reply, failure } = (await this.#post("explain", input)) ?? {};
    if (reply) {
      show("reasons", ...reasons(reply));
    } else if (failure) {
      show("reasons", muted(`No explanation: ${failure.message}`));
      if (failure.isTemporary) this.#retry(this.#explain, input);
    }
  });

  #retry(step, input) {
    setTimeout(() => input === this.#latest && step(input), RETRY_MS);
  }
}

// Calls the server. Whatever goes wrong on the way becomes a Failure that names its cause.
import { askForKey, key } from "./key.js";

const GATEWAY_STATUSES = [502, 503, 504];

// `findings` is a list of {field, message}. `status` is 0 where no reply came.
export class Failure extends Error {
  constructor(status, findings) {
    super(findings[0].message);
    Object.assign(this, { status, findings });
  }

  // Whether the same request may succeed soon. A 404 may come from a replica that lags.
  get isTemporary() {
    return [0, 404, ...GATEWAY_STATUSES].includes(this.status);
  }
}

// A class or category of 17 digits does not fit a JavaScript number, so it is kept as text.
export function parseJson(text) {
  return JSON.parse(text, (_, value, context) => {
    const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
    return isRounded && /^-?\d+$/.test(context?.source) ? context.source : value;
  });
}

async function refusal({ status, headers, body }) {
  const isJson = headers.get("content-type")?.startsWith("application/json");
  const detail = isJson ? parseJson(await body.text()).detail : null;
  if (Array.isArray(detail)) {
    const findings = detail.map(({ field, msg }) => ({ field, message: msg }));
    return new Failure(status, findings);
  }
  let cause = "";
  if (status === 413) cause = ": the request is too large for it";
  if (GATEWAY_STATUSES.includes(status)) cause = ": the server behind it is down";
  return new Failure(status, [{ message: detail ?? `The proxy answered ${status}${cause}.` }]);
}

async function exchange(url, { seconds = 10, ...options }) {
  const signal = AbortSignal.timeout(1000 * seconds);
  try {
    const reply = await fetch(url, { ...options, signal });
    return { status: reply.status, headers: reply.headers, body: await reply.blob() };
  } catch {
    const cause = signal.aborted ? `did not answer within ${seconds} s` : "cannot be reached";
    throw new Failure(0, [{ message: `The server ${cause}.` }]);
  }
}

// Takes the options of `fetch`, and `seconds` to wait. Returns {headers, body}, the body a Blob.
export async function call(url, options = {}) {
  for (;;) {
    const sentKey = key();
    const headers = { ...options.headers };
    if (sentKey) headers.Authorization = `Bearer ${sentKey}`;
    const reply = await exchange(url, { ...options, headers });
    if (reply.status === 200) return reply;
    if (reply.status !== 401) throw await refusal(reply);
    if (key() === sentKey) await askForKey();
  }
}

export async function callForJson(url, options) {
  const { body } = await call(url, options);
  return parseJson(await body.text());
}

// Every such URL names its version, so that no other version can answer in its place.
export const versionUrl = (card, route) => `models/${card.name}/${route}?version=${card.version}`;

// A trial stays out of drift, the prediction log and shadow traffic.
export const trialUrl = (card, route) => `${versionUrl(card, route)}&trial=true`;

// Returns `work` such that it never runs twice at once. Of the calls that wait, the last is run.
export function oneAtATime(work) {
  let isRunning = false;
  let waiting = null;
  return async (...given) => {
    waiting = given;
    if (isRunning) return;
    isRunning = true;
    try {
      while (waiting) {
        const next = waiting;
        waiting = null;
        await work(...next);
      }
    } finally {
      isRunning = false;
    }
  };
}

// The form, contributions and CSV drop of a table model.
import { notices, showAnswer } from "./answer.js";
import { call, curl, latest, problems } from "./api.js";
import { bars, element, fileDrop, notice, number } from "./dom.js";

const MOST_BARS = 10;

function control(feature, start, id) {
  if (feature.categories) {
    const choices = [...feature.categories, ...(feature.nullable ? [null] : [])];
    const options = choices.map((choice) => element("option", { selected: choice === start }, String(choice ?? "(empty)")));
    const select = element("select", { id }, ...options);
    return { nodes: [select], main: select, value: () => choices[select.selectedIndex] };
  }
  if (feature.type === "text" || feature.type === "date") {
    const long = feature.type === "text";
    const box = element(long ? "textarea" : "input", { id, value: start, autocomplete: "off", ...(long && { rows: 2 }) });
    return { nodes: [box], main: box, value: () => box.value.trim() || null };
  }
  const inputMode = feature.unit ? "text" : "decimal";
  const input = element("input", { id, type: "text", inputMode, value: start, autocomplete: "off" });
  const value = () => {
    const text = input.value.trim();
    return text === "" ? null : /^[-+]?[\d.]+(e[-+]?\d+)?$/i.test(text) && Number.isFinite(Number(text)) ? Number(text) : text;
  };
  if (!feature.range || feature.units) return { nodes: [input], main: input, value };
  const [min, max] = feature.range;
  const whole = [min, max, start].every(Number.isInteger);
  const step = whole ? 1 : "any";
  const slider = element("input", { type: "range", min, max, step, tabIndex: -1, "aria-hidden": "true" });
  slider.value = start;
  slider.oninput = () => (input.value = whole ? slider.value : Number(Number(slider.value).toPrecision(4)));
  input.oninput = () => (slider.value = input.value);
  return { nodes: [input, slider], main: input, value };
}

function rangeText({ range, unit, units }) {
  const ends = range.map((end) => (typeof end === "string" ? end.split("T")[0] : number(end)));
  const named = units ? units.join(" or ") : unit === "%" ? "(1 is 100%)" : (unit ?? "");
  return `${ends.join(" to ")} ${named}`.trim();
}

function field(feature, start, index) {
  const id = `field-${index}`;
  const { nodes, main, value } = control(feature, start, id);
  const said = element("div", { id: `${id}-notes` });
  main.setAttribute("aria-describedby", said.id);
  const range = feature.range && element("small", {}, rangeText(feature));
  const head = element("div", { className: "head" }, element("label", { htmlFor: id }, feature.name), range);
  return { name: feature.name, value, main, said, node: element("div", { className: `field ${feature.type}` }, head, ...nodes, said) };
}

function contributions(why) {
  const classifies = "class" in why;
  const ranked = Object.entries(why.contributions).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const shown = ranked.slice(0, MOST_BARS);
  if (ranked.length > MOST_BARS) {
    const rest = ranked.slice(MOST_BARS);
    shown.push([`${rest.length} others`, rest.reduce((sum, [, amount]) => sum + amount, 0)]);
  }
  const reach = 2 * Math.max(...shown.map(([, amount]) => Math.abs(amount)), 1e-30);
  const rows = shown.map(([label, amount]) => ({
    label,
    text: (amount > 0 ? "+" : "") + (classifies ? `${(100 * amount).toFixed(1)} pts` : number(Number(amount.toPrecision(3)))),
    from: 0.5 + Math.min(amount, 0) / reach,
    to: 0.5 + Math.max(amount, 0) / reach,
    kind: amount < 0 ? "down" : "up",
  }));
  const typical = classifies ? `${(100 * why.baseline).toFixed(1)}% for ${why.class}` : number(why.baseline);
  const about = element("p", { className: "muted" }, `What each field adds to a typical record's ${typical}.`);
  return [element("h3", {}, "Why"), about, bars("Contributions", rows)];
}

function csvDrop(path) {
  const said = element("div", { role: "status" });
  const score = async (file) => {
    const headers = { "Content-Type": "text/csv", Accept: "text/csv" };
    const reply = await call(path("predict"), { method: "POST", body: file, headers });
    if (!reply.ok) return said.replaceChildren(...notices("error", await problems(reply)));
    const download = `${file.name.replace(/\.\w+$/, "")}-scored.csv`;
    const link = element("a", { href: URL.createObjectURL(await reply.blob()), download }, download);
    const failed = Number(reply.headers.get("noskew-failed-rows"));
    const warning = failed > 0 && notice("warning", `${failed} rows were not scored; the column "error" says why.`);
    said.replaceChildren(element("p", {}, "Scored: ", link), warning || "");
    link.click();
  };
  return [fileDrop("Drop or choose a CSV file to score every row", ".csv,.tsv,.txt", score), said];
}

export function showTable(card, path, panes) {
  const start = new Map(Object.entries(card.example));
  const fields = card.features.map((feature, index) => field(feature, start.get(feature.name), index));

  const mark = (kind, found) => {
    for (const { name, main, said } of fields) {
      const own = found.filter((each) => each.field === name);
      said.replaceChildren(...own.map(({ message }) => notice(kind, message)));
      main.setAttribute("aria-invalid", kind === "error" && own.length > 0);
    }
    return notices(kind, found.filter((each) => !fields.some(({ name }) => name === each.field)));
  };

  const update = latest(async () => {
    const body = JSON.stringify(Object.fromEntries(fields.map(({ name, value }) => [name, value()])));
    panes.curl.replaceChildren(curl(path("predict"), "-d", body));
    const [reply, why] = await Promise.all(["predict", "explain"].map((verb) => call(path(verb), { method: "POST", body })));
    if (!reply.ok) {
      const general = mark("error", await problems(reply));
      panes.answer.replaceChildren(element("p", { className: "muted" }, "No answer until the input is mended."), ...general);
      return panes.reasons.replaceChildren();
    }
    const answer = await reply.json();
    panes.answer.replaceChildren(...showAnswer(card, answer), ...mark("warning", answer.warnings));
    panes.reasons.replaceChildren(...(why.ok ? contributions(await why.json()) : []));
  });

  const form = element("form", { className: "fields", oninput: () => update() }, ...fields.map(({ node }) => node));
  form.onsubmit = (event) => event.preventDefault();
  panes.input.replaceChildren(form, ...csvDrop(path));
  return update();
}

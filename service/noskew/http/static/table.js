// The input of a table model: a form of its fields, and a place to drop a file.
import { element } from "./dom.js";
import { field } from "./field.js";
import { fileScorer } from "./scored-file.js";

// `entered.texts` keeps each field's text, so that another version is tried on the same record.
export function tableInput(card, trial, entered) {
  entered.texts ??= new Map();
  const example = new Map(Object.entries(card.example));
  const fields = card.features.map((feature) => {
    const text = entered.texts.get(feature.name) ?? String(example.get(feature.name) ?? "");
    return field(feature, text, example.get(feature.name));
  });

  const showFindings = (kind, findings) => {
    for (const { name, mark } of fields) {
      const own = findings.filter((finding) => finding.field === name);
      mark(kind, own);
    }
  };
  const send = () => {
    for (const { name, text } of fields) entered.texts.set(name, text());
    const record = Object.fromEntries(fields.map(({ name, value }) => [name, value()]));
    trial.send(JSON.stringify(record), showFindings);
  };

  const form = element("form", { className: "fields" }, ...fields.map(({ node }) => node));
  form.oninput = send;
  form.onsubmit = (event) => event.preventDefault();
  send();
  return [form, ...fileScorer(card)];
}

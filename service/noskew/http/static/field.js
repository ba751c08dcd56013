// One field of the form: its control, its training range, and what the server says of its value.
import { element, fill } from "./dom.js";
import { number } from "./format.js";
import { slider } from "./slider.js";
import { button, notice } from "./widgets.js";

const PLAIN_NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const GROUPED_THOUSANDS = /^[-+]?[1-9]\d{0,2}([,\s']\d{2,3})*[,\s']\d{3}(\.\d+)?$/;
const DOTTED_THOUSANDS = /^[-+]?[1-9]\d{0,2}(\.\d{3}){2,}$/;
const DECIMAL_COMMA = /^[-+]?(\d*|\d{1,3}([.\s']\d{3})+),\d+$/;

const takesNumbers = (feature) => !["string", "boolean", "text", "date"].includes(feature.type);

// The plain numbers that a text may mean: 78,945 is 78945 or 78.945.
function readings(text) {
  const found = [];
  if (GROUPED_THOUSANDS.test(text)) found.push(text.replace(/[,\s']/g, ""));
  if (DOTTED_THOUSANDS.test(text)) found.push(text.replaceAll(".", ""));
  if (DECIMAL_COMMA.test(text)) found.push(text.replace(/[.\s']/g, "").replace(",", "."));
  return found;
}

// The JSON value for a text. The server reads what is not clear here, or says what is wrong.
function valueOf(feature, typed) {
  const category = feature.categories?.find((each) => String(each) === typed);
  if (category !== undefined) return category;
  const text = typed.trim();
  if (text === "") return null;
  const fits = Math.abs(Number(text)) <= Number.MAX_SAFE_INTEGER;
  return takesNumbers(feature) && PLAIN_NUMBER.test(text) && fits ? Number(text) : text;
}

const option = (value) => element("option", { value }, value || "(missing)");

// A list that fills a text box. A <datalist> would offer only what matches the box's text.
function commonLevels(box, name, levels) {
  const list = element("select", { ariaLabel: `Common values of ${name}` }, ...levels.map(option));
  list.oninput = () => (box.value = list.value);
  box.oninput = () => (list.value = box.value);
  list.value = box.value;
  return list;
}

// Returns the control, and then what goes with it.
function controls(feature, id, text, example) {
  const box = { id, value: text, autocomplete: "off", spellcheck: false, autocapitalize: "off" };
  const levels = feature.categories?.map(String);
  if (levels && feature.accepts_unseen) {
    const input = element("input", { ...box, className: "over-list" });
    return [input, commonLevels(input, feature.name, levels)];
  }
  if (levels) {
    // A text from another version stays, even if this version refuses it.
    const choices = new Set([...levels, ...(feature.nullable ? [""] : []), text]);
    const select = element("select", { id }, ...[...choices].map(option));
    select.value = text;
    return [select];
  }
  if (feature.type === "text") return [element("textarea", { ...box, rows: 2 })];
  const input = element("input", box);
  if (!takesNumbers(feature) || !feature.range || feature.units) return [input];
  // A phone's keypad for decimals has neither letters nor, on iOS, a minus.
  if (!feature.unit && feature.range[0] >= 0) input.inputMode = "decimal";
  return [input, slider(input, feature.range, example)];
}

function advice({ range, unit, units, accepts_unseen: acceptsUnseen }) {
  if (acceptsUnseen) return "choose or type";
  if (!range) return null;
  const ends = range.map((end) => (typeof end === "string" ? end.split("T")[0] : number(end)));
  const named = units?.join(" or ") ?? (unit === "%" ? "(1 is 100%)" : unit);
  return [ends.join(" to "), named].join(" ").trim();
}

function hint(control) {
  const fixes = readings(control.value.trim()).map((reading) =>
    button(reading, () => {
      control.value = reading;
      control.focus();
      control.dispatchEvent(new Event("input", { bubbles: true }));
    }),
  );
  return fixes.length > 0 && element("p", { className: "hint" }, "Did you mean", ...fixes);
}

export function field(feature, text, example) {
  const id = `field-${encodeURIComponent(feature.name)}`;
  const [control, ...companions] = controls(feature, id, text, example);
  const notes = element("div", { id: `notes-of-${id}` });
  control.setAttribute("aria-describedby", notes.id);
  const label = element("label", { htmlFor: id }, feature.name);
  const head = element("div", { className: "head" }, label, element("small", {}, advice(feature)));
  const body = element("div", { className: "control" }, control, ...companions, notes);
  const className = feature.type === "text" ? "field wide" : "field";
  return {
    name: feature.name,
    node: element("div", { className }, head, body),
    text: () => control.value,
    value: () => valueOf(feature, control.value),
    mark(kind, findings) {
      const isRefused = kind === "error" && findings.length > 0;
      control.ariaInvalid = String(isRefused);
      const messages = findings.map(({ message }) => notice(kind, message));
      fill(notes, ...messages, isRefused && takesNumbers(feature) && hint(control));
    },
  };
}

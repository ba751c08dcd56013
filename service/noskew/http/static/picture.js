// The drawing pad and the upload of an image model.
import { notices, showAnswer } from "./answer.js";
import { call, curl, latest, problems } from "./api.js";
import { element, fileDrop } from "./dom.js";

const SIDE = 280;

function figure(caption, rows, colour) {
  const canvas = element("canvas", { width: rows[0].length, height: rows.length, role: "img", "aria-label": caption });
  const image = new ImageData(canvas.width, canvas.height);
  rows.forEach((row, y) => row.forEach((value, x) => image.data.set([...colour(value, y, x), 255], 4 * (y * row.length + x))));
  canvas.getContext("2d").putImageData(image, 0, 0);
  return element("figure", {}, canvas, element("figcaption", {}, caption));
}

function seen({ pixels, saliency }) {
  const colours = (value) => (Array.isArray(value) ? value : [value, value, value]);
  const heat = (weight, y, x) => {
    const tint = weight > 0 ? [70, 150, 255] : [255, 140, 40];
    return colours(pixels[y][x]).map((level, channel) => 0.3 * level + Math.abs(weight) * tint[channel]);
  };
  const figures = [figure("What the network saw", pixels, colours), figure("What mattered: blue for, orange against", saliency, heat)];
  return element("div", { className: "figures" }, ...figures);
}

function drawingPad(changed) {
  const label = "Drawing area. With a keyboard, use the upload or the example below.";
  const pad = element("canvas", { id: "pad", width: SIDE, height: SIDE, role: "img", "aria-label": label });
  const pen = Object.assign(pad.getContext("2d"), { lineWidth: 18, lineCap: "round", strokeStyle: "#111", fillStyle: "#fff" });
  const place = (event) => [event.offsetX, event.offsetY].map((offset) => (offset * SIDE) / pad.clientWidth);
  let last = null;
  const draw = (event) => {
    pen.beginPath();
    pen.moveTo(...last);
    last = place(event);
    pen.lineTo(last[0] + 0.01, last[1]);
    pen.stroke();
    changed();
  };
  pad.onpointerdown = (event) => {
    pad.setPointerCapture(event.pointerId);
    last = place(event);
    draw(event);
  };
  pad.onpointermove = (event) => last && draw(event);
  pad.onpointerup = pad.onpointercancel = () => (last = null);
  const wipe = () => pen.fillRect(0, 0, SIDE, SIDE);
  wipe();
  return { pad, wipe };
}

export function showPicture(card, path, panes) {
  const invite = () => {
    const text = card.image.digits ? "Draw one digit, or upload a picture of one." : "Upload a picture.";
    panes.answer.replaceChildren(element("p", { className: "muted" }, text));
    panes.reasons.replaceChildren();
  };

  // `source` gives the body; without one, the panes are cleared.
  const update = latest(async (source, file = "digit.png") => {
    const body = await source?.();
    const command = typeof body === "string" ? ["-d", body] : ["--data-binary", `@${file}`];
    panes.curl.replaceChildren(curl(path("predict"), ...command));
    if (!body) return invite();
    const [reply, why] = await Promise.all(["predict", "explain"].map((verb) => call(path(verb), { method: "POST", body })));
    if (!reply.ok) {
      panes.answer.replaceChildren(...notices("error", await problems(reply)));
      return panes.reasons.replaceChildren();
    }
    const answer = await reply.json();
    panes.answer.replaceChildren(...showAnswer(card, answer), ...notices("warning", answer.warnings));
    panes.reasons.replaceChildren(why.ok ? seen(await why.json()) : "");
  });

  const { pad, wipe } = drawingPad(() => update(() => new Promise((resolve) => pad.toBlob(resolve))));
  const replace = (source, file) => {
    wipe();
    return update(source, file);
  };
  const button = (text, onclick) => element("button", { type: "button", onclick }, text);
  const example = button("Use the example", () => replace(() => JSON.stringify(card.example)));
  const buttons = element("p", { className: "buttons" }, button("Clear", () => replace()), example);
  const upload = fileDrop("Drop or choose a picture", "image/*", (file) => replace(() => file, file.name));
  panes.input.replaceChildren(...(card.image.digits ? [pad] : []), buttons, upload);
  return update();
}

// The input of a picture model: a drawing, an uploaded file, or the card's example.
import { element, fill } from "./dom.js";
import { drawingPad } from "./pad.js";
import { pixelCanvas } from "./pixels.js";
import { button, fileDrop, muted, notice } from "./widgets.js";

const captioned = (picture, text) =>
  element("figure", {}, picture, element("figcaption", {}, text));

function preview(file) {
  const image = element("img", { src: URL.createObjectURL(file), alt: "The uploaded picture" });
  image.onload = () => URL.revokeObjectURL(image.src);
  // The server reads formats that browsers do not, such as TIFF.
  image.onerror = () => image.replaceWith(muted("This browser cannot show the file."));
  return captioned(image, file.name);
}

// `entered` keeps the pad and the `picture`, so that another version is tried on the same one.
// A picture is "drawing", "example", a File, or null.
export function pictureInput(card, trial, entered) {
  const { width, height, digits } = card.image;
  entered.pad ??= drawingPad();
  const { canvas, wipe } = entered.pad;
  const stage = element("div", { className: "stage" });

  function use(picture) {
    entered.picture = picture;
    if (picture === "drawing") {
      // Inserting the canvas again would end the stroke.
      if (canvas.parentNode !== stage) fill(stage, canvas);
      // A data URL makes a curl command that needs no file.
      return trial.send(canvas.toDataURL());
    }
    wipe();
    if (picture === "example") {
      const example = pixelCanvas("The example", width, height, card.example.pixels);
      fill(stage, captioned(example, "The card's example"));
      trial.send(JSON.stringify(card.example));
    } else if (picture?.size) {
      fill(stage, preview(picture));
      trial.send(picture);
    } else {
      fill(stage, digits && canvas);
      const invitation = digits
        ? "Draw one digit, or upload a picture of one."
        : "Upload a picture.";
      const isEmpty = picture && notice("error", `${picture.name}: the file is empty.`);
      trial.clear(muted(invitation), isEmpty);
    }
  }

  canvas.oninput = () => use("drawing");
  use(entered.picture);
  const buttons = [
    button("Clear", () => use(null)),
    button("Use the example", () => use("example")),
  ];
  return [
    stage,
    element("p", { className: "buttons" }, ...buttons),
    fileDrop("Drop or choose a picture", "image/*", use),
  ];
}

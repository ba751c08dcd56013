// A drawing pad for a mouse, a pen or a finger.
import { element } from "./dom.js";

const SIDE = 280;

// Returns {canvas, wipe}. The canvas gets an `input` event for each stroke's every step.
export function drawingPad() {
  const canvas = element("canvas", { id: "pad", width: SIDE, height: SIDE, role: "img" });
  canvas.ariaLabel = "Drawing area. With a keyboard, use the example or the upload below.";
  const pen = canvas.getContext("2d", { willReadFrequently: true });
  Object.assign(pen, { lineWidth: 18, lineCap: "round", strokeStyle: "#111", fillStyle: "#fff" });

  // Only the pointer that began a stroke draws, so a second finger can rest on the pad.
  let stroke = null;
  const place = (event) =>
    [event.offsetX, event.offsetY].map((x) => (x * SIDE) / canvas.clientWidth);
  const extend = (event) => {
    if (event.pointerId !== stroke?.pointerId) return;
    const [x, y] = place(event);
    pen.beginPath();
    pen.moveTo(...stroke.end);
    // A line of no length would leave no dot.
    pen.lineTo(x + 0.01, y);
    pen.stroke();
    stroke.end = [x, y];
    canvas.dispatchEvent(new Event("input"));
  };
  canvas.onpointerdown = (event) => {
    if (event.button !== 0 || (stroke && canvas.hasPointerCapture(stroke.pointerId))) return;
    canvas.setPointerCapture(event.pointerId);
    stroke = { pointerId: event.pointerId, end: place(event) };
    extend(event);
  };
  canvas.onpointermove = (event) => event.buttons && extend(event);
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (event.pointerId === stroke?.pointerId) stroke = null;
  };

  const wipe = () => pen.fillRect(0, 0, SIDE, SIDE);
  wipe();
  return { canvas, wipe };
}

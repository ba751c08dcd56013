// A slider that moves with a text box. The keyboard and screen readers get only the box.
import { element } from "./dom.js";

const SIDEWAYS_PIXELS = 8;

export function slider(box, [min, max], example) {
  const isWhole = [min, max, example].every(Number.isInteger) && max - min > 1;
  const step = isWhole ? 1 : "any";
  const range = element("input", { type: "range", min, max, step, tabIndex: -1 });
  range.ariaHidden = "true";
  const followBox = () => (range.value = box.value);
  box.oninput = followBox;
  followBox();

  // A finger that lands here may mean to scroll, so it counts only once it has moved sideways.
  let landing = null;
  range.onpointerdown = (event) => (landing = event.pointerType === "touch" ? event : null);
  range.onpointermove = (event) => {
    if (!landing) return;
    const sideways = Math.abs(event.screenX - landing.screenX);
    const upwards = Math.abs(event.screenY - landing.screenY);
    if (sideways > Math.max(SIDEWAYS_PIXELS, upwards)) landing = null;
  };

  // Enough decimals for about a thousand steps.
  const decimals = isWhole ? 0 : Math.ceil(3 - Math.log10(max - min));
  range.oninput = (event) => {
    if (landing) {
      event.stopPropagation();
      followBox();
    } else {
      box.value = Number(range.valueAsNumber.toFixed(Math.min(Math.max(decimals, 0), 20)));
    }
  };
  return range;
}

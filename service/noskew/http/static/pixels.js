// Draws pixel values.
import { element } from "./dom.js";

// `values` is flat, row by row, with one channel or three.
export function pixelCanvas(label, width, height, values) {
  const channels = values.length / (width * height);
  const image = new ImageData(width, height);
  for (let pixel = 0; pixel < width * height; pixel++) {
    const [red, green = red, blue = red] = values.slice(pixel * channels, (pixel + 1) * channels);
    image.data.set([red, green, blue, 255], 4 * pixel);
  }
  const canvas = element("canvas", { width, height, role: "img", "aria-label": label });
  canvas.className = "pixels";
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

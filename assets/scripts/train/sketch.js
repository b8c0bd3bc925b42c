// The canvas on which a frame is sketched. Each stroke is mirrored about the vertical centre line.
import { uploadEntries } from "./uploads.js";

let lastPoint = null;

export function drawStroke({ target: canvas, type, clientX, clientY }) {
  const context = canvas.getContext("2d");
  const box = canvas.getBoundingClientRect();
  const end = {
    x: ((clientX - box.left) * canvas.width) / box.width,
    y: ((clientY - box.top) * canvas.height) / box.height,
  };
  const start = type === "pointerdown" ? end : lastPoint;
  Object.assign(context, { lineCap: "round", lineWidth: +canvas.parentNode.querySelector("[type=range]").value });
  context.beginPath();
  for (const mapX of [(x) => x, (x) => canvas.width - x]) {
    context.moveTo(mapX(start.x), start.y);
    context.lineTo(mapX(end.x), end.y);
  }
  context.stroke();
  lastPoint = end;
}

export function clearSketch(field) {
  field.querySelector("canvas").width += 0; // assigning the width resets the bitmap
}

export function uploadSketch(field) {
  field.querySelector("canvas").toBlob(async (blob) => {
    if (await uploadEntries(field, [["sketch.png", blob]])) clearSketch(field);
  });
}

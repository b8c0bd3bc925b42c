// The handles on the card's corners. Coordinates are pixels of the picture under them.
import { query, queryAll } from "../core/elements.js";

const ARROW_KEY_STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const SHIFT_KEY_FACTOR = 10;
const svg = query(".card-picture svg");
const handles = queryAll(".card-picture button");
let corners = [];
let size = [1, 1];

export const getCorners = () => corners;

export function showCorners(nextCorners, nextSize = size) {
  corners = nextCorners;
  size = nextSize;
  svg.setAttribute("viewBox", `0 0 ${size.join(" ")}`);
  svg.querySelector("polygon").setAttribute("points", corners.join(" "));
  for (const [index, [x, y]] of corners.entries()) {
    Object.assign(handles[index].style, { left: `${(100 * x) / size[0]}%`, top: `${(100 * y) / size[1]}%` });
  }
}

function moveCorner(index, offset) {
  const corner = corners[index].map((value, axis) => Math.min(Math.max(value + offset[axis], 0), size[axis]));
  showCorners(corners.with(index, corner));
}

// `onMove` is called for each movement, and `onRelease` after a key press or a drag.
export function bindCornerHandles({ onMove, onRelease }) {
  for (const [index, handle] of handles.entries()) {
    let lastEvent = null;
    let hasMoved = false;
    handle.addEventListener("pointerdown", (event) => {
      handle.setPointerCapture(event.pointerId);
      lastEvent = event;
      hasMoved = false;
    });
    // The movement is relative, so a finger can hold the handle by its rim and leave the corner visible.
    handle.addEventListener("pointermove", (event) => {
      if (!lastEvent) return;
      const scale = size[0] / svg.getBoundingClientRect().width;
      moveCorner(index, [(event.clientX - lastEvent.clientX) * scale, (event.clientY - lastEvent.clientY) * scale]);
      lastEvent = event;
      hasMoved = true;
      onMove();
    });
    handle.addEventListener("lostpointercapture", () => {
      lastEvent = null;
      if (hasMoved) onRelease();
    });
    handle.addEventListener("keydown", (event) => {
      const offset = ARROW_KEY_STEPS[event.key]?.map((step) => step * (event.shiftKey ? SHIFT_KEY_FACTOR : 1));
      if (!offset) return;
      event.preventDefault();
      moveCorner(index, offset);
      onMove();
      onRelease();
    });
  }
}

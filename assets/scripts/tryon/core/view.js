// Paints the canvas, and shows or hides what overlays it.
import { canvas, form, query } from "./elements.js";
import { state } from "./state.js";

// Paint the photo with `patch` over it on `target`. Without a photo, `patch` is the full image.
export function paintCanvas(target, patch) {
  const bitmap = (state.photo ?? patch)?.bitmap;
  const context = target.getContext("2d");
  if (!bitmap) return context.clearRect(0, 0, target.width, target.height);
  if (target.width !== bitmap.width || target.height !== bitmap.height) {
    Object.assign(target, { width: bitmap.width, height: bitmap.height });
  }
  context.drawImage(bitmap, 0, 0);
  if (state.photo && patch) context.drawImage(patch.bitmap, patch.left, patch.top);
}

export const paintPreview = () => paintCanvas(canvas, state.photo && state.isShowingBefore ? null : state.patch);

export function showBefore(isVisible) {
  if (isVisible === state.isShowingBefore) return;
  state.isShowingBefore = isVisible;
  query("[data-action=before]").ariaPressed = isVisible;
  paintPreview();
}

export function showPins(isVisible) {
  const count = state.pins.length;
  query(".pins").hidden = !isVisible;
  Object.assign(query("[data-action=compare]"), {
    hidden: !count,
    textContent: `Compare ${count}`,
    ariaPressed: isVisible,
  });
}

export const showModelViewer = (isVisible) => document.querySelector("#model").toggleAttribute("data-open", isVisible);
export const hideLink = () => Object.assign(form.elements.link, { value: "", hidden: true });

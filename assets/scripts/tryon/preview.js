// Requests a render after each change, and paints the latest response.
import { SELECTION_EVENT } from "../dom.js";
import { Status } from "../http.js";
import { decodeImage, postDesign } from "./core/api.js";
import { canvas, clearMessage, showMessage } from "./core/elements.js";
import { hasMetricSizes, readParameters } from "./core/form.js";
import { state } from "./core/state.js";
import { showError, updateSettled } from "./core/tasks.js";
import { hideLink, paintPreview, showBefore, showPins } from "./core/view.js";
import { scheduleReport } from "./report.js";

// Concurrent requests hide a distant visitor's latency. Browsers allow six connections to a host.
const MAX_PHOTO_REQUESTS = 5;
const MAX_PRODUCT_SHOT_REQUESTS = 2;
let requestCount = 0;
let pauseCount = 0;
let isThrottled = false; // true until the next animation frame

function showPatch(patch, serial) {
  state.patch?.bitmap.close();
  Object.assign(state, { patch, paintedSerial: serial });
  paintPreview();
}

async function fetchRender() {
  const serial = ++state.requestedSerial;
  const { photo } = state;
  requestCount++;
  try {
    if (!photo && !hasMetricSizes()) return showPatch(null, serial); // this engine has no product shot
    const response = await postDesign("draw", { ...readParameters(), serial });
    const patch = response.status === Status.NO_CONTENT ? null : await decodeImage(response);
    if (patch && serial > state.paintedSerial && photo === state.photo) {
      showPatch(patch, serial);
      canvas.dispatchEvent(new Event("painted"));
    }
  } catch (error) {
    if (serial !== state.requestedSerial || photo !== state.photo) return;
    if (error.status !== Status.NOT_FOUND) return showError(error);
    showMessage("Your own sliders were deleted or have expired.");
    window.dispatchEvent(new Event(SELECTION_EVENT));
  } finally {
    requestCount--;
    sendPendingRender();
    updateSettled();
  }
}

function sendPendingRender() {
  const maxRequests = state.photo ? MAX_PHOTO_REQUESTS : MAX_PRODUCT_SHOT_REQUESTS;
  if (!state.needsRender || isThrottled || pauseCount || requestCount >= maxRequests) return;
  state.needsRender = false;
  isThrottled = true;
  requestAnimationFrame(() => {
    isThrottled = false;
    sendPendingRender();
  });
  fetchRender();
}

export function requestRender() {
  state.needsRender = true;
  state.revision++;
  showBefore(false);
  showPins(false);
  hideLink();
  updateSettled();
  scheduleReport();
  sendPendingRender();
}

// Send no render request until `task` has finished.
export function pauseRendering(task) {
  pauseCount++;
  return task().finally(() => {
    pauseCount--;
    sendPendingRender();
  });
}

export function rotateProductShot(yawDegrees, pitchDegrees) {
  const clampValue = (value, min, max) => Math.min(Math.max(value, min), max);
  const { yaw, pitch } = state.rotation;
  state.rotation = { yaw: clampValue(yaw + yawDegrees, -70, 70), pitch: clampValue(pitch + pitchDegrees, 4, 40) };
  clearMessage();
  requestRender();
}

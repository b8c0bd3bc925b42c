// Pinned designs and their comparison grid.
import { Status } from "../http.js";
import { decodeImage, postDesign, postForJson } from "./core/api.js";
import { query, queryAll } from "./core/elements.js";
import { getSubspaceId, hasMetricSizes, isEqual, readParameters, takeSnapshot } from "./core/form.js";
import { saveSession, state } from "./core/state.js";
import { runDesignTask } from "./core/tasks.js";
import { paintCanvas, showPins } from "./core/view.js";
import { commitFields } from "./fields.js";
import { convertDesign, pushStep, storeBackupLink } from "./history.js";
import { formatSummary } from "./report.js";
import { showSnapshot } from "./subspace.js";

const MAX_PINS = 6;

// Render `pin` on `target` and return its caption. A pin that the server rejects stays listed, so it can be unpinned.
async function renderPin(pin, target) {
  const { design, job, engine } = pin;
  const hasSizes = engine === "render";
  const parameters = { ...readParameters(), design, job, engine, typed: hasSizes ? state.typed : {} };
  try {
    if (state.photo || hasSizes) paintCanvas(target, await decodeImage(await postDesign("draw", parameters)));
    return hasSizes ? formatSummary(await postForJson("report", parameters)) : "";
  } catch (error) {
    if (error.status === Status.NOT_FOUND && pin.job && hasSizes && hasMetricSizes()) {
      Object.assign(pin, { design: await convertDesign(pin), ...getSubspaceId() });
      saveSession();
      if (pin.job !== job) return renderPin(pin, target);
    }
    if (![Status.BAD_REQUEST, Status.NOT_FOUND].includes(error.status)) throw error;
    return error.status === Status.NOT_FOUND ? "Its sliders were deleted or have expired" : error.message;
  }
}

function labelPins() {
  for (const [index, figure] of queryAll(".pins figure").entries()) {
    const [useButton, unpinButton] = figure.querySelectorAll("button");
    Object.assign(useButton, { value: index, ariaLabel: `Use pinned design ${index + 1}` });
    Object.assign(unpinButton, { value: index, ariaLabel: `Unpin design ${index + 1}` });
  }
}

// Pins are not cached, so they always show the current photo.
export async function comparePins() {
  const { revision, pins } = state;
  const figures = [];
  for (const [index, pin] of pins.entries()) {
    const figure = query("template").content.firstElementChild.cloneNode(true);
    const caption = await renderPin(pin, figure.querySelector("canvas"));
    figure.querySelector("figcaption").textContent = caption || index + 1;
    figures.push(figure);
  }
  if (revision !== state.revision || pins !== state.pins) return;
  query(".pins").replaceChildren(...figures);
  labelPins();
  showPins(true);
}

export async function addPin() {
  await commitFields();
  const snapshot = takeSnapshot();
  if (state.pins.some((pin) => isEqual(pin, snapshot))) return;
  if (state.pins.length === MAX_PINS) throw new Error("Six designs are pinned; unpin one under Compare to make room.");
  state.pins = [...state.pins, snapshot];
  storeBackupLink(snapshot);
  showPins(false);
  saveSession();
}

export function removePin(button) {
  state.pins = state.pins.toSpliced(button.value, 1);
  button.closest("figure").remove();
  labelPins();
  showPins(state.pins.length > 0);
  saveSession();
}

export function applyPin(button) {
  const snapshot = state.pins[button.value];
  return runDesignTask("", () => showSnapshot(snapshot).then(pushStep));
}

// Loads the sliders of a subspace, and shows snapshots that may belong to another subspace.
import { getUrl, sendGet, sendPost } from "./core/api.js";
import { form, queryAll } from "./core/elements.js";
import {
  getDefaultDesign,
  getSubspaceInfo,
  hasMetricSizes,
  isForCurrentSubspace,
  readDesign,
  takeSnapshot,
} from "./core/form.js";
import { state } from "./core/state.js";
import { runDesignTask, runTask } from "./core/tasks.js";
import { showDesign } from "./design.js";
import { applySizes, setSizes } from "./fields.js";
import { convertDesign, pushStep, setStepIndex, updateHistoryButtons } from "./history.js";

const ENGINE_POLL_INTERVAL_MS = 400;

export function loadThumbnails() {
  for (const image of queryAll("img:not([src])")) image.src = getUrl(image.dataset.path);
}

async function pollEngine(setProgress) {
  while (true) {
    const { doing: status } = await (await sendPost("engine")).json();
    if (!status) return;
    setProgress(status);
    await new Promise((resolve) => setTimeout(resolve, ENGINE_POLL_INTERVAL_MS));
  }
}

// Unlike `runTask`, this rejects if loading fails.
function waitForEngine() {
  return new Promise((resolve, reject) => runTask("", (setProgress) => pollEngine(setProgress).then(resolve, reject)));
}

// Show the sliders of the visitor's subspace for `engine`. Return whether they replaced another subspace's.
export async function loadSliders(engine = "") {
  const panel = new DOMParser().parseFromString(await (await sendGet(`sliders?engine=${engine}`)).text(), "text/html");
  const next = panel.querySelector("[data-job]").dataset;
  if (next.engine !== "render") await waitForEngine();
  const previous = { ...getSubspaceInfo() };
  const design = readDesign();
  const isUnchanged = next.job === previous.job && next.subspace === previous.subspace;
  for (const section of queryAll(isUnchanged ? "[data-section=engine]" : "[data-section]")) {
    section.replaceWith(panel.querySelector(`[data-section=${section.dataset.section}]`));
  }
  if (isUnchanged) return false;
  for (const fieldset of queryAll("[data-in-millimetres]")) fieldset.disabled = !hasMetricSizes();
  loadThumbnails();
  const meanFrame = { ...design, controls: {}, axes: [], shape: undefined };
  showDesign(next.engine === previous.engine ? meanFrame : getDefaultDesign());
  updateHistoryButtons();
  return true;
}

// Switch to the visitor's subspace, as a new undo step. `engine` defaults to the subspace's own.
export async function switchSubspace(engine) {
  const previous = takeSnapshot();
  const hasChanged = await loadSliders(engine).finally(() => {
    form.elements.engine.value = getSubspaceInfo().engine;
  });
  if (!hasChanged) return;
  // A new subspace starts from its mean frame. A return to the built-in one keeps the displayed frame.
  if (previous.job && !getSubspaceInfo().job && previous.engine === "render" && hasMetricSizes()) {
    showDesign(await convertDesign(previous));
  }
  pushStep();
  await applySizes();
}

export async function showSnapshot(snapshot) {
  if (snapshot.engine !== getSubspaceInfo().engine) await loadSliders(snapshot.engine);
  showDesign(isForCurrentSubspace(snapshot) ? snapshot.design : await convertDesign(snapshot));
  setSizes(snapshot.sizes);
}

// Undo with an `offset` of -1, and redo with 1.
export function moveInHistory(offset) {
  return runDesignTask("", async () => {
    const index = state.stepIndex + offset;
    if (!(index in state.steps)) return;
    await showSnapshot(state.steps[index]);
    setStepIndex(index);
    await applySizes();
  });
}

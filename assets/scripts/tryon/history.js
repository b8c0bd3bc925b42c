// Records undo steps, and converts a snapshot to the current subspace.
import { Status } from "../http.js";
import { fetchDesign, postForJson } from "./core/api.js";
import { query, showMessage } from "./core/elements.js";
import { isEqual, takeSnapshot } from "./core/form.js";
import { saveSession, state } from "./core/state.js";

const MAX_STEPS = 200;

const getSnapshotKey = ({ design, job }) => JSON.stringify([job, design]);
export const getCurrentStep = () => state.steps[state.stepIndex];

export async function storeBackupLink({ design, job, engine }) {
  const key = getSnapshotKey({ design, job });
  if (!job || engine !== "render" || state.backupLinks[key]) return;
  const result = await postForJson("keep", { design, job, engine, typed: state.typed }).catch(() => null);
  const keysInUse = new Set([...state.steps, ...state.pins].map(getSnapshotKey));
  const entries = Object.entries({ ...state.backupLinks, [key]: result?.link });
  state.backupLinks = Object.fromEntries(entries.filter(([entryKey]) => keysInUse.has(entryKey)));
  saveSession();
}

export function updateHistoryButtons() {
  query("[data-action=undo]").disabled = state.stepIndex <= 0;
  query("[data-action=redo]").disabled = state.stepIndex === state.steps.length - 1;
}

export function setStepIndex(index) {
  state.stepIndex = index;
  updateHistoryButtons();
  saveSession();
}

export function pushStep() {
  const snapshot = takeSnapshot();
  if (isEqual(snapshot, getCurrentStep())) return;
  state.steps = [...state.steps.slice(0, state.stepIndex + 1), snapshot].slice(-MAX_STEPS);
  setStepIndex(state.steps.length - 1);
  storeBackupLink(snapshot);
}

export function replaceStep() {
  state.steps[state.stepIndex] = takeSnapshot();
  storeBackupLink(getCurrentStep());
  saveSession();
}

// Return the snapshot's design in the current subspace: the same frame in millimetres.
export async function convertDesign({ design, job, engine }) {
  try {
    const { link } = await postForJson("keep", { design, job, engine });
    return await fetchDesign(link);
  } catch (error) {
    if (error.status !== Status.NOT_FOUND) throw error;
    const backupLink = state.backupLinks[getSnapshotKey({ design, job })];
    if (backupLink) return fetchDesign(backupLink);
    showMessage("This design's sliders were deleted or have expired, so its shape is approximate.");
    return { ...design, axes: [], shape: undefined };
  }
}

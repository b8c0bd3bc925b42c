// The state that several modules share, and its copy in `sessionStorage`.
import { getFields, queryAll } from "./elements.js";

// `sessionStorage` belongs to one browser tab, so a prescription ends with that tab. The photo is never stored.
const SESSION_KEY = `eyeforge-tryon-1:${location.pathname}`;

export const state = {
  photo: null, // { token, bitmap, faces, face, ownGlasses, source, previewSide }
  patch: null, // { bitmap, left, top }: the latest rendered region of the photo, or the product shot
  isShowingBefore: false,
  rotation: { yaw: 28, pitch: 12 }, // of the product shot, in degrees
  revision: 0, // incremented on every change of the design, the photo or the view
  needsRender: false,
  requestedSerial: 0, // of the latest render request
  paintedSerial: 0, // of the latest painted response
  measurements: {}, // the design's fields that no slider holds: `shape` in millimetres, and `arm_mm`
  typed: {}, // the accepted pupillary distance, sphere powers and lens index
  acceptedSizes: "", // applied to every style, until a slider that sets the size is moved
  fieldErrors: new Map(), // input -> { value, message }, for each rejected value
  steps: [], // the undo history, as snapshots
  stepIndex: -1,
  pins: [], // snapshots
  backupLinks: {}, // snapshot key -> link to its frame in millimetres, for when its job no longer exists
  openedLink: "", // the hash of the last design link that was opened
};

export function saveSession() {
  const { steps, stepIndex: step, pins, backupLinks, typed, rotation: turn, openedLink } = state;
  const fieldValues = getFields().map((input) => input.value);
  const openSections = queryAll("details").map((details) => details.open);
  const session = { steps, step, pins, backupLinks, typed, fieldValues, openSections, turn, openedLink };
  try {
    sessionStorage.setItem(SESSION_KEY, JSON.stringify(session));
  } catch {} // an iframe may be denied storage, or the quota may be full
}

function readSession() {
  try {
    return JSON.parse(sessionStorage.getItem(SESSION_KEY));
  } catch {
    return null;
  }
}

// Restore `state`, the fields and the open sections. Return whether a session was stored.
export function loadSession() {
  const session = readSession();
  if (!session) return false;
  const { fieldValues, openSections, step, turn, ...rest } = session;
  Object.assign(state, rest, { stepIndex: step, rotation: turn, acceptedSizes: rest.steps[step].sizes });
  for (const [index, input] of getFields().entries()) input.value = fieldValues[index];
  for (const [index, details] of queryAll("details").entries()) details.open = openSections[index];
  return true;
}

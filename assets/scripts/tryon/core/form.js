// Reads the form as a design, as request parameters and as a snapshot.
import { canvas, form, query, queryAll, root } from "./elements.js";
import { state } from "./state.js";

const DEFAULT_CANVAS_WIDTH_PX = 880;
const MAX_PIXEL_RATIO = 2;

export const isEqual = (first, second) => JSON.stringify(first) === JSON.stringify(second);
export const getSubspaceInfo = () => query("[data-job]").dataset;
export const getSubspaceId = () => ({ job: getSubspaceInfo().job, engine: getSubspaceInfo().engine });
export const hasMetricSizes = () => getSubspaceInfo().engine === "render";
export const getDefaultDesign = () => JSON.parse(root.dataset.default);

export function getPreviewSide() {
  return Math.round((canvas.clientWidth || DEFAULT_CANVAS_WIDTH_PX) * Math.min(devicePixelRatio, MAX_PIXEL_RATIO));
}

export function readDesign() {
  const isEnabled = (name) => !query(`[name=${name}]:not([type=radio]):disabled`);
  const readOption = (name) => [name, (name === "darkness" ? Number : String)(form.elements[name].value)];
  return {
    ...state.measurements,
    controls: Object.fromEntries(queryAll("[data-control]").map((input) => [input.dataset.control, +input.value])),
    axes: queryAll("[data-axis]").map((input) => +input.value),
    ...Object.fromEntries(["material", "colour", "rim", "lens", "tint", "darkness"].filter(isEnabled).map(readOption)),
  };
}

// Return the displayed design and the parameters that it is rendered with.
export function readParameters() {
  const typed = hasMetricSizes() ? state.typed : {};
  return { design: readDesign(), typed, ...getSubspaceId(), side: getPreviewSide(), ...state.rotation };
}

// A snapshot is an undo step or a pin: a design, the subspace of its sliders, and the typed sizes.
export const takeSnapshot = () => ({ design: readDesign(), ...getSubspaceId(), sizes: state.acceptedSizes });
export const isForCurrentSubspace = ({ job, engine }) => isEqual({ job, engine }, getSubspaceId());

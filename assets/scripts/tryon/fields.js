// The text fields: the wearer's measurements and a frame's sizes. The server validates each value before it is used.
import { Status } from "../http.js";
import { postForJson, sendPost } from "./core/api.js";
import { getFields, sizesField } from "./core/elements.js";
import { hasMetricSizes, isEqual, readDesign, readParameters } from "./core/form.js";
import { saveSession, state } from "./core/state.js";
import { enqueueDesignTask, runTask } from "./core/tasks.js";
import { getCurrentStep, pushStep, replaceStep } from "./history.js";
import { requestRender } from "./preview.js";
import { scheduleReport } from "./report.js";

function getAcceptedValue(input) {
  if (input === sizesField) return state.acceptedSizes;
  return state.typed[input.dataset.typed] ?? input.options?.[0].value ?? "";
}

function setFieldError(input, fieldError) {
  if (!fieldError && !state.fieldErrors.has(input)) return;
  if (fieldError) state.fieldErrors.set(input, fieldError);
  else state.fieldErrors.delete(input);
  input.ariaInvalid = fieldError ? "true" : null;
  scheduleReport();
}

export function setSizes(sizes) {
  sizesField.value = sizes;
  state.acceptedSizes = sizes;
  setFieldError(sizesField, null);
}

async function resizeFrame(sizes) {
  const { shape, arm_mm } = await postForJson("resize", { ...readParameters(), sizes });
  state.measurements = { shape, arm_mm };
  requestRender();
}

function isShapeCurrent() {
  const { shape, controls, axes } = readDesign();
  return isEqual([shape?.controls, shape?.axes], [controls, axes]);
}

// Resize the frame to the accepted sizes after a style or a slider has changed its shape.
export async function applySizes() {
  if (!state.acceptedSizes || !hasMetricSizes() || isShapeCurrent()) return;
  const initialStep = getCurrentStep();
  await resizeFrame(state.acceptedSizes);
  if (getCurrentStep() === initialStep && isShapeCurrent()) replaceStep(); // unless a slider has moved since
}

async function acceptSizes(sizes) {
  if (sizes) await resizeFrame(sizes);
  if (sizes && !sizesField.value) return; // the Size slider was moved during the request
  state.acceptedSizes = sizes;
  pushStep();
}

async function acceptWearerValue(name, value) {
  const typed = { ...state.typed, [name]: value };
  await sendPost("report", JSON.stringify({ design: {}, typed }));
  state.typed = typed;
  requestRender();
}

// Apply the value of `input` to the design. Throw if the server rejects it; the preview is then unchanged.
export async function commitField(input) {
  if (input.matches(":disabled")) return;
  const value = input.value.trim();
  const previousError = state.fieldErrors.get(input);
  if (previousError?.value === value) throw new Error(previousError.message);
  try {
    if (value !== getAcceptedValue(input)) {
      await (input === sizesField ? acceptSizes(value) : acceptWearerValue(input.dataset.typed, value));
    }
    setFieldError(input, null);
  } catch (error) {
    if (error.status === Status.BAD_REQUEST) {
      error.message = `${input.dataset.label}: ${error.message}`;
      setFieldError(input, { value, message: error.message });
    }
    throw error;
  } finally {
    saveSession();
  }
}

// Commit every field, and throw the first error.
export async function commitFields() {
  const errors = [];
  for (const input of getFields()) await commitField(input).catch((error) => errors.push(error));
  if (errors.length) throw errors[0];
  await applySizes();
}

// Run `action` with the displayed parameters, including values that were typed without Enter. A rejected value stops it.
export function runWithParameters(text, action) {
  return runTask(text, async () => action(await enqueueDesignTask(() => commitFields().then(readParameters))));
}

// Submits a job form, for a time estimate or to start the job.
import { setText } from "../dom.js";
import { callRoute, root } from "./core.js";

const latestEstimateBody = new WeakMap();

const serializeForm = (form) => JSON.stringify(Object.fromEntries(new FormData(form)));

// The form has an `.installing` notice only if the server must install PyTorch before it responds. That happens once.
export async function submitForm(action, form) {
  const notice = form.querySelector(".installing");
  if (notice) notice.hidden = false;
  try {
    const response = await callRoute(`${action}/${form.dataset.kind}`, "POST", serializeForm(form));
    if (notice) for (const element of root.querySelectorAll(".installing")) element.remove();
    return response;
  } finally {
    if (notice) notice.hidden = true;
  }
}

export async function updateEstimate(form) {
  const estimateElement = form.querySelector(".estimate");
  if (!estimateElement) return;
  const body = serializeForm(form);
  latestEstimateBody.set(form, body);
  setText(estimateElement, "Timing this machine…");
  const { message } = await submitForm("estimate", form).then(
    (response) => response.json(),
    (error) => error,
  );
  if (body === latestEstimateBody.get(form)) setText(estimateElement, message);
}

// The Train tab's entry point: binds DOM events to actions. The server renders all of the tab's HTML.
import { clearFormError, root } from "./core.js";
import { updateEstimate } from "./forms.js";
import { loadTab, pollJobs, runJobAction, startJob } from "./jobs.js";
import { clearSketch, drawStroke, uploadSketch } from "./sketch.js";
import { deleteUpload, UNREACHABLE_EVENT, uploadDropped, uploadFiles } from "./uploads.js";

// Keyed by each button's `data-action`.
const actions = {
  chooseFiles: (button) => button.nextElementSibling.click(),
  remove: (button, field) => deleteUpload(field, button.value),
  toggleSketch: (_, field) => field.querySelector(".sketch").toggleAttribute("hidden"),
  clearSketch: (_, field) => clearSketch(field),
  addSketch: (_, field) => uploadSketch(field),
  jobAction: runJobAction,
};

function handleClick({ target }) {
  const button = target.closest("button");
  actions[button?.dataset.action]?.(button, button.closest("fieldset"));
}

function handleChange({ target }) {
  if (target.name === "kind") {
    for (const form of root.querySelectorAll("form")) form.hidden = form.dataset.kind !== target.value;
  }
  if (target.name === "kind" || target.type === "number") updateEstimate(root.querySelector("form:not([hidden])"));
  if (target.type === "file") {
    uploadFiles(target.closest("fieldset"), target.files);
    target.value = "";
  }
}

function handleDrop(event) {
  event.preventDefault();
  const field = event.target.closest("fieldset");
  if (field) uploadDropped(field, event.dataTransfer);
}

function handlePointer(event) {
  if (!event.target.matches("canvas")) return;
  if (event.type === "pointerdown") event.target.setPointerCapture(event.pointerId);
  if (event.target.hasPointerCapture(event.pointerId)) drawStroke(event);
}

export function startTab() {
  root.addEventListener("click", handleClick);
  root.addEventListener("change", handleChange);
  root.addEventListener("input", ({ target }) => target.form && clearFormError(target.form));
  root.addEventListener("submit", (event) => {
    event.preventDefault();
    startJob(event.target);
  });
  root.addEventListener("dragover", (event) => event.preventDefault());
  root.addEventListener("drop", handleDrop);
  root.addEventListener("pointerdown", handlePointer);
  root.addEventListener("pointermove", handlePointer);
  root.addEventListener(UNREACHABLE_EVENT, pollJobs);
  new IntersectionObserver(([{ isIntersecting }]) => isIntersecting && loadTab()).observe(root);
}

// Writes a design into the form.
import { form, query, queryAll } from "./core/elements.js";
import { getDefaultDesign } from "./core/form.js";
import { state } from "./core/state.js";
import { applySizes, setSizes } from "./fields.js";
import { pushStep } from "./history.js";
import { requestRender } from "./preview.js";

const DEFAULT_COLOUR = "#141315";

// Return the selected material's default colour, which is empty if the material cannot be coloured.
const getMaterialColour = () => query("[name=material]:checked").dataset.colour;

export function showDesign(design) {
  state.measurements = { shape: design.shape, arm_mm: design.arm_mm };
  for (const input of queryAll("[data-control]")) input.value = design.controls[input.dataset.control] ?? 0;
  for (const [index, input] of queryAll("[data-axis]").entries()) input.value = design.axes[index] ?? 0;
  for (const name of ["material", "rim", "lens", "tint", "darkness"]) {
    form.elements[name].value = design[name] ?? getDefaultDesign()[name];
  }
  form.elements.colour.value = design.colour ?? (getMaterialColour() || DEFAULT_COLOUR);
  requestRender();
}

// Show a design at its own sizes, as a new undo step.
export function applyDesign(design) {
  setSizes("");
  showDesign(design);
  pushStep();
}

// Show a style or a matched frame at the typed sizes, as a new undo step.
export async function applyStyle(design) {
  showDesign(design);
  pushStep();
  await applySizes();
}

// Adjust the options that depend on the edited input `name`, and render.
export function handleEdit(name) {
  const { colour, material, lens } = form.elements;
  if (name === "material" && getMaterialColour()) colour.value = getMaterialColour();
  if (name === "colour" && !getMaterialColour()) material.value = "gloss";
  if (["tint", "darkness"].includes(name) && lens.value === "clear") lens.value = "tinted";
  requestRender();
}

// DOM helpers of the Try on and Train tabs.

// Dispatched on `window` when the visitor's selected subspace may have changed.
export const SELECTION_EVENT = "eyeforge-choice";

// Set the text of `element`, and hide the element if `text` is empty.
export function setText(element, text) {
  element.textContent = text ?? "";
  element.hidden = !text;
}

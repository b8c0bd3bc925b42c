// The Try on tab's elements. Gradio renders assets/tryon.html before it runs this module.
import { setText } from "../../dom.js";

export const root = document.querySelector(".tryon");
export const query = (selector) => root.querySelector(selector);
export const queryAll = (selector) => [...root.querySelectorAll(selector)];
export const canvas = query("canvas");
export const form = query("form");
export const sizesField = form.elements.sizes;
export const getFields = () => queryAll(".fields :is(input, select)");
export const showMessage = (text) => setText(query(".message"), text);
export const clearMessage = () => showMessage("");

// The Train tab's root element, its requests, and the insertion of the server's HTML.
import { setText } from "../dom.js";
import { sendRequest } from "../http.js";

const TIME_FORMAT = { dateStyle: "medium", timeStyle: "short" };
const currentHtml = new WeakMap();

export const root = document.querySelector(".train");

const getUrl = (path) => `train/${path}`;
export const callRoute = (path, method = "GET", body = undefined) => sendRequest(getUrl(path), { method, body });
export const clearFormError = (form) => setText(form.querySelector(".form-error"));
export const hasHtml = (element) => currentHtml.has(element);

// The server writes the time at which a job or a form's uploads are deleted.
export const hasExpired = (element) => new Date(element.querySelector("time.expiry")?.dateTime) <= Date.now();

// Replace the content of `element` unless `html` is unchanged. Resolve its URLs, and format its times for the locale.
export function setHtml(element, html) {
  if (currentHtml.get(element) === html) return;
  currentHtml.set(element, html);
  element.innerHTML = html;
  for (const image of element.querySelectorAll("[data-src]")) image.src = getUrl(image.dataset.src);
  for (const anchor of element.querySelectorAll("[data-href]")) anchor.href = getUrl(anchor.dataset.href);
  for (const time of element.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], TIME_FORMAT);
  }
}

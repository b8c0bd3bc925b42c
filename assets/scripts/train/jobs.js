// Starts jobs, polls the job list, and runs the actions of each job's card.
import { SELECTION_EVENT, setText } from "../dom.js";
import { UNREACHABLE_MESSAGE } from "../http.js";
import { callRoute, clearFormError, hasExpired, hasHtml, root, setHtml } from "./core.js";
import { submitForm, updateEstimate } from "./forms.js";
import { showExpiredUploads, updateFileList, waitForUploads } from "./uploads.js";

const ACTIVE_POLL_INTERVAL_MS = 500;
const IDLE_POLL_INTERVAL_MS = 5000;
let pollTimer = 0;
let latestSerial = 0;

function clearConnectionErrors() {
  for (const element of root.querySelectorAll(".message, .estimate")) {
    if (element.textContent !== UNREACHABLE_MESSAGE) continue;
    if (element.matches(".estimate")) updateEstimate(element.closest("form"));
    else setText(element);
  }
}

function showJobs(jobs) {
  const list = root.querySelector(".jobs");
  const removedCards = [...list.children].filter((card) => !jobs.some(({ id }) => id === card.dataset.id));
  if (removedCards.length || jobs.length > list.children.length) {
    root.querySelector(".job-list > .expired").hidden = !removedCards.some(hasExpired);
  }
  for (const card of removedCards) card.remove();
  showExpiredUploads().catch(() => {}); // the next poll reports a lost connection, and tries again
  for (const [index, { id, state, parts, log }] of jobs.entries()) {
    if (list.children[index]?.dataset.id !== id) {
      list.insertBefore(root.querySelector("template").content.firstElementChild.cloneNode(true), list.children[index]);
    }
    const card = list.children[index];
    Object.assign(card.dataset, { id, state });
    for (const [part, html] of Object.entries(parts)) setHtml(card.querySelector(`[data-part=${part}]`), html);
    if (card.querySelector("pre").textContent !== log) card.querySelector("pre").textContent = log;
  }
}

// Polling stops while the tab is hidden, so that it does not slow the Try on tab.
export async function pollJobs() {
  const serial = ++latestSerial;
  const messageElement = root.querySelector(".job-list > .message");
  clearTimeout(pollTimer);
  if (!root.offsetParent) return;
  const jobs = await callRoute("jobs")
    .then((response) => response.json())
    .catch((error) => setText(messageElement, error.message));
  if (serial !== latestSerial) return;
  if (jobs) {
    showJobs(jobs);
    setText(messageElement);
    clearConnectionErrors();
  }
  const hasActiveJob = jobs?.some(({ state }) => ["queued", "running"].includes(state));
  pollTimer = setTimeout(pollJobs, hasActiveJob ? ACTIVE_POLL_INTERVAL_MS : IDLE_POLL_INTERVAL_MS);
}

// Fetch the tab's HTML if it is not loaded yet, and start polling.
export async function loadTab() {
  clearTimeout(pollTimer);
  if (!root.offsetParent) return;
  try {
    if (!hasHtml(root)) setHtml(root, await (await callRoute("page")).text());
    pollJobs();
  } catch (error) {
    if (!hasHtml(root)) root.textContent = error.message;
    pollTimer = setTimeout(loadTab, IDLE_POLL_INTERVAL_MS);
  }
}

export async function startJob(form) {
  const button = form.querySelector(".main");
  button.disabled = true;
  clearFormError(form);
  try {
    await waitForUploads();
    await submitForm("start", form);
    await Promise.all([pollJobs(), ...[...form.querySelectorAll("fieldset")].map((field) => updateFileList(field))]);
    for (const element of form.querySelectorAll(".message")) setText(element);
    root.querySelector(".job")?.scrollIntoView({ block: "nearest" });
  } catch (error) {
    setText(form.querySelector(".form-error"), error.message);
  }
  button.disabled = false;
}

export async function runJobAction(button) {
  if (button.dataset.confirm && !confirm(button.dataset.confirm)) return;
  try {
    await callRoute(`jobs/${button.closest(".job").dataset.id}/${button.value}`, "POST");
  } catch (error) {
    return alert(error.message);
  }
  window.dispatchEvent(new Event(SELECTION_EVENT));
  await pollJobs();
  if (button.value !== "use") return;
  [...document.querySelectorAll("[role=tab]")].find((tab) => tab.textContent.trim() === button.dataset.tab)?.click();
  document.querySelector("#masthead").scrollIntoView({ block: "end" });
}

// Runs asynchronous tasks, and shows their progress and errors.
import { setText } from "../../dom.js";
import { UNREACHABLE_MESSAGE } from "../../http.js";
import { createQueue } from "../../queue.js";
import { sendGet } from "./api.js";
import { clearMessage, query, root, showMessage } from "./elements.js";
import { state } from "./state.js";

export const RECONNECT_EVENT = "eyeforge-reconnect"; // dispatched on `root`

const RECONNECT_INTERVAL_MS = 2000;
const activeTasks = new Set();
let reconnectTimer = 0;

// Set `data-settled`, which tests and benchmarks wait for: no task is running and the latest input is painted.
export function updateSettled() {
  const isSettled = String(!state.needsRender && !activeTasks.size && state.paintedSerial === state.requestedSerial);
  if (root.dataset.settled !== isSettled) root.dataset.settled = isSettled;
}

function scheduleReconnect() {
  clearTimeout(reconnectTimer);
  reconnectTimer = setTimeout(pollServer, RECONNECT_INTERVAL_MS);
}

async function pollServer() {
  try {
    await sendGet("example/0");
  } catch (error) {
    if (error.isUnreachable) return scheduleReconnect();
  }
  if (query(".message").textContent === UNREACHABLE_MESSAGE) clearMessage();
  root.dispatchEvent(new Event(RECONNECT_EVENT));
}

export function showError(error) {
  showMessage(error.message);
  if (error.isUnreachable) scheduleReconnect();
}

function updateProgress() {
  setText(query(".progress"), [...activeTasks].findLast(({ text }) => text)?.text);
  updateSettled();
}

// Run `task` and show its error. `text` is shown while it runs; `task` receives a function that replaces that text.
export async function runTask(text, task) {
  const entry = { text };
  activeTasks.add(entry);
  updateProgress();
  try {
    await task((nextText) => {
      entry.text = nextText;
      updateProgress();
    });
  } catch (error) {
    showError(error);
  } finally {
    activeTasks.delete(entry);
    updateProgress();
  }
}

// Tasks that read or replace the design take effect in click order, whatever their latency.
export const enqueueDesignTask = createQueue();
export const runDesignTask = (text, task) => runTask(text, (setProgress) => enqueueDesignTask(() => task(setProgress)));

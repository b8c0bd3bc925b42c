// The design that a page load shows: that of a link, of the stored session, or the default.
import { Status } from "../http.js";
import { fetchDesign } from "./core/api.js";
import { sizesField } from "./core/elements.js";
import { getDefaultDesign, isForCurrentSubspace } from "./core/form.js";
import { loadSession, saveSession, state } from "./core/state.js";
import { runDesignTask } from "./core/tasks.js";
import { applyDesign, showDesign } from "./design.js";
import { commitFields } from "./fields.js";
import { getCurrentStep, pushStep, replaceStep, updateHistoryButtons } from "./history.js";
import { loadSliders, loadThumbnails, showSnapshot } from "./subspace.js";

export const hasLink = () => location.hash.startsWith("#design");

// Spaces pass the parent's hash to the iframe on every load, so there a link that was already opened is not new.
const hasNewLink = () => hasLink() && (window.parent === window || location.hash !== state.openedLink);

// Remove `link` from the address, so that a reload keeps the edits made since it was opened.
function consumeLink(link) {
  state.openedLink = link;
  saveSession();
  if (location.hash === link) history.replaceState(history.state, "", location.pathname + location.search);
}

export function openLink() {
  return runDesignTask("Opening the design…", async () => {
    const link = location.hash;
    try {
      applyDesign(await fetchDesign(link));
      consumeLink(link);
    } catch (error) {
      if (error.status === Status.BAD_REQUEST) consumeLink(link);
      throw error;
    }
  });
}

// The page is served with the built-in sliders. Load the visitor's own, and show `snapshot` on them.
async function restoreSnapshot(snapshot) {
  if (!(await loadSliders(snapshot.engine)) && isForCurrentSubspace(snapshot)) return;
  const typedSizes = sizesField.value;
  await showSnapshot(snapshot);
  sizesField.value = typedSizes;
}

export function startSession() {
  const isRestored = loadSession();
  const snapshot = getCurrentStep();
  showDesign(snapshot && isForCurrentSubspace(snapshot) ? snapshot.design : getDefaultDesign());
  if (snapshot) updateHistoryButtons();
  else pushStep();
  loadThumbnails();
  if (snapshot) runDesignTask("", () => (hasNewLink() ? loadSliders() : restoreSnapshot(snapshot)));
  else runDesignTask("", async () => (await loadSliders()) && replaceStep());
  if (hasNewLink()) openLink();
  if (isRestored) runDesignTask("", commitFields);
}

// The Try on tab's entry point: binds DOM events to actions.
import { SELECTION_EVENT } from "../dom.js";
import { sendRequest } from "../http.js";
import { capturePhoto, startCamera, stopCamera } from "./camera.js";
import { bindCardEvents, cardActions, isCardDialogOpen, openCardPhoto } from "./card/dialog.js";
import { fetchDesign, matchFrame, releaseToken } from "./core/api.js";
import { canvas, clearMessage, form, query, root } from "./core/elements.js";
import { getDefaultDesign, getSubspaceInfo } from "./core/form.js";
import { saveSession, state } from "./core/state.js";
import { RECONNECT_EVENT, runDesignTask, runTask } from "./core/tasks.js";
import { hideLink, showBefore, showModelViewer, showPins } from "./core/view.js";
import { applyDesign, applyStyle, handleEdit } from "./design.js";
import { applySizes, commitField, commitFields, runWithParameters, setSizes } from "./fields.js";
import { pushStep } from "./history.js";
import { openNextFace, openPhoto, openPhotoFile, removePhoto, toggleEveryone, toggleOwnGlasses } from "./photos.js";
import { addPin, applyPin, comparePins, removePin } from "./pins.js";
import { requestRender, rotateProductShot } from "./preview.js";
import { hasLink, openLink, startSession } from "./session.js";
import { copyLink, downloadImage, exportFrame, openModelViewer, saveDesign } from "./sharing.js";
import { moveInHistory, switchSubspace } from "./subspace.js";

const ARROW_KEY_DEGREES = { ArrowLeft: [-6, 0], ArrowRight: [6, 0], ArrowUp: [0, -4], ArrowDown: [0, 4] };

const selectSubspace = (engine) => runDesignTask("", () => switchSubspace(engine));
const isDesignInput = (input) => input.matches("[type=range], [type=radio]:not([name=engine]), [type=color]");
const isTyping = () => document.activeElement.matches(".tryon .fields input");
const openDroppedFile = (file) => (isCardDialogOpen() ? openCardPhoto : openPhotoFile)(file);
const deselectJob = () => sendRequest(`train/jobs/${getSubspaceInfo().job}/unuse`, { method: "POST" });

// Keyed by each button's `data-action`.
const actions = {
  choose: () => query("[type=file]").click(),
  example: (button) => openPhoto({ example: button.value }),
  nextFace: openNextFace,
  everyone: toggleEveryone,
  ownGlasses: toggleOwnGlasses,
  remove: removePhoto,
  camera: () => runTask("Opening the camera…", () => startCamera()),
  capture: () => capturePhoto().then(openPhotoFile),
  stopCamera,
  before() {
    showPins(false);
    showBefore(!state.isShowingBefore);
  },
  style: (button) => runDesignTask("", () => applyStyle(JSON.parse(button.value))),
  reset: () => runDesignTask("", () => applyDesign(getDefaultDesign())),
  undo: () => moveInHistory(-1),
  redo: () => moveInHistory(1),
  builtIn: () => runTask("", () => deselectJob().finally(selectSubspace)),
  showSizes: () => Object.assign(query("details.sizes"), { open: true }).scrollIntoView({ block: "end" }),
  pin: () => runDesignTask("", addPin),
  compare: () =>
    query(".pins").hidden ? runWithParameters("Drawing the pinned designs…", comparePins) : showPins(false),
  usePin: applyPin,
  unpin: removePin,
  chooseFrame: () => query("[data-file-type=frame]").click(),
  chooseDesign: () => query("[data-file-type=design]").click(),
  download: downloadImage,
  export: (button) => exportFrame(button.value),
  save: saveDesign,
  link: copyLink,
  ...cardActions,
};

// Keyed by each file input's `data-file-type`.
const fileHandlers = {
  photo: openPhotoFile,
  card: openCardPhoto,
  design: (file) => runDesignTask("Opening the design…", () => fetchDesign(file).then(applyDesign)),
  frame: (file) => runDesignTask("Finding the frame…", () => matchFrame(file).then(applyStyle)),
};

function handleClick({ target }) {
  if (isTyping()) target.closest("button, summary")?.focus({ preventScroll: true });
  const button = target.closest("button");
  if (!button) return;
  clearMessage();
  if (button.dataset.field) {
    form.elements[button.dataset.field].value = button.value;
    handleEdit(button.dataset.field);
    pushStep();
  }
  actions[button.dataset.action]?.(button);
}

function handleInput({ target }) {
  clearMessage();
  hideLink();
  if (target.matches("[data-control=size], [data-axis]")) setSizes("");
}

function handleChange({ target }) {
  if (isDesignInput(target)) {
    pushStep();
    runDesignTask("", applySizes);
  } else if (target.closest(".fields")) {
    runDesignTask("", () => commitField(target));
  } else if (target.name === "engine") {
    selectSubspace(target.value);
  } else if (target.files?.length) {
    fileHandlers[target.dataset.fileType](target.files[0]);
    target.value = "";
  }
}

// Where each render costs the visitor's GPU quota, a slider renders only when it is released.
function handleDesignInput({ type, target }) {
  const renderingEventType = "onRelease" in getSubspaceInfo() ? "change" : "input";
  if (type === renderingEventType && isDesignInput(target)) handleEdit(target.name);
}

function handleShortcut(event) {
  if (event.key === "Escape") showModelViewer(false);
  if (!root.offsetParent || !(event.ctrlKey || event.metaKey) || event.target.matches("[type=text]")) return;
  const offset = { z: event.shiftKey ? 1 : -1, y: 1 }[event.key.toLowerCase()];
  if (!offset) return;
  event.preventDefault();
  clearMessage();
  moveInHistory(offset);
}

function bindFormEvents() {
  // A field's `change` fires on mousedown, and its result can move the button before mouseup. Defer it to the click.
  root.addEventListener("mousedown", (event) => {
    if (isTyping() && event.target.closest("button, summary")) event.preventDefault();
  });
  root.addEventListener("click", handleClick);
  root.addEventListener("input", handleInput);
  root.addEventListener("change", handleChange);
  form.addEventListener("input", handleDesignInput);
  form.addEventListener("change", handleDesignInput);
  form.addEventListener("submit", (event) => event.preventDefault());
  query("details.engine").addEventListener("toggle", ({ target }) => {
    if (target.open) runDesignTask("", () => switchSubspace(getSubspaceInfo().engine));
  });
}

function bindCanvasEvents() {
  root.addEventListener("dragover", (event) => event.preventDefault());
  root.addEventListener("drop", (event) => {
    event.preventDefault();
    openDroppedFile(event.dataTransfer.files[0]);
  });
  canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
  canvas.addEventListener("pointermove", (event) => {
    if (!state.photo && event.buttons) rotateProductShot(event.movementX * 0.35, event.movementY * 0.25);
  });
  canvas.addEventListener("keydown", (event) => {
    if (state.photo || !ARROW_KEY_DEGREES[event.key]) return;
    event.preventDefault();
    rotateProductShot(...ARROW_KEY_DEGREES[event.key]);
  });
}

function bindPageEvents() {
  document.addEventListener("paste", (event) => root.offsetParent && openDroppedFile(event.clipboardData.files[0]));
  document.addEventListener("click", ({ target }) => target.closest("#close-model") && showModelViewer(false));
  document.addEventListener("keydown", handleShortcut);
  document.addEventListener("visibilitychange", () => {
    if (!document.hidden) return;
    saveSession();
    stopCamera();
  });
  window.addEventListener(SELECTION_EVENT, () => selectSubspace());
  window.addEventListener("hashchange", () => {
    if (!hasLink()) return;
    clearMessage();
    openLink();
  });
  window.addEventListener("pagehide", () => {
    saveSession();
    releaseToken(state.photo?.token);
  });
  root.addEventListener(RECONNECT_EVENT, () => {
    if (state.paintedSerial !== state.requestedSerial || root.dataset.reported === "false") requestRender();
    runDesignTask("", commitFields);
  });
  new ResizeObserver(() => root.offsetParent || stopCamera()).observe(root);
}

// `triggerEvent` sends a Gradio event from the tab's HTML component.
export function startTab(triggerEvent) {
  // Spaces embed the page in an iframe that grows with its content, where `position: sticky`, `position: fixed` and
  // `vh` refer to the full content. With this attribute Gradio sizes the iframe to the parent's visible area instead,
  // and page.css scrolls the content inside it.
  document.documentElement.toggleAttribute("data-gradio-cover", window.parent !== window);
  actions.model = () => openModelViewer(triggerEvent);
  bindFormEvents();
  bindCanvasEvents();
  bindPageEvents();
  bindCardEvents();
  startSession();
  root.inert = false; // the HTML is inert, so that no input arrives before its listener
}

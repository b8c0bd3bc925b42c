// The dialog that measures the pupillary distance with a card. The server keeps no copy of the photo, so each
// correction of the corners sends it again.
import { setText } from "../../dom.js";
import { createQueue } from "../../queue.js";
import { capturePhoto, startCamera, stopCamera } from "../camera.js";
import { copyFile, sendCardPhoto } from "../core/api.js";
import { query } from "../core/elements.js";
import { bindCornerHandles, getCorners, showCorners } from "./corners.js";

const CORRECTION_DEBOUNCE_MS = 400;
const dialog = query(".card-dialog");
const picture = dialog.querySelector("image");
const pdField = query("[data-typed=pd]");
const enqueueRequest = createQueue();
let photoFile = null;
let measurement = null; // { pd, text }
let revision = 0; // incremented whenever a response in progress becomes obsolete
let correctionTimer = 0;

function showStatus({ progress, message, result = null }) {
  measurement = result;
  setText(query(".card-status"), progress ?? result?.text);
  setText(query(".card-error"), message);
  query("[data-action=useCard]").disabled = !result;
  dialog.ariaBusy = progress ? "true" : null;
}

function showPicture(blob) {
  URL.revokeObjectURL(picture.getAttribute("href"));
  if (blob) picture.setAttribute("href", URL.createObjectURL(blob));
  else picture.removeAttribute("href");
  dialog.classList.toggle("has-picture", !!blob);
}

function invalidateResult(progress) {
  revision++;
  clearTimeout(correctionTimer);
  showStatus({ progress });
}

function resetDialog() {
  invalidateResult();
  stopCamera();
  photoFile = null;
  showPicture(null);
}

// Run `task` unless it is obsolete, and show its error. `task` receives a function that tests whether it still counts.
async function runCardTask(task) {
  const initialRevision = revision;
  const isCurrent = () => revision === initialRevision;
  try {
    await enqueueRequest(() => isCurrent() && task(isCurrent));
  } catch (error) {
    if (isCurrent()) showStatus({ message: error.message });
  }
}

function measureCorners() {
  return runCardTask(async (isCurrent) => {
    const review = await sendCardPhoto(photoFile, getCorners());
    if (!isCurrent()) return;
    showPicture(review.blob);
    showStatus(review);
  });
}

export function openCardPhoto(file) {
  if (!file) return;
  resetDialog();
  showStatus({ progress: "Finding the card…" });
  runCardTask(async (isCurrent) => {
    const copy = await copyFile(file);
    const review = await sendCardPhoto(copy);
    if (!isCurrent()) return;
    photoFile = copy;
    showCorners(review.corners, review.size);
    showPicture(review.blob);
    showStatus(review);
  });
}

export const isCardDialogOpen = () => dialog.open;

// Keyed by each button's `data-action`.
export const cardActions = {
  openCard() {
    resetDialog();
    dialog.showModal();
  },
  closeCard: () => dialog.close(),
  chooseCard: () => query("[data-file-type=card]").click(),
  cardCamera() {
    resetDialog();
    runCardTask(() => startCamera(query(".card-camera")));
  },
  captureCard: () => capturePhoto().then(openCardPhoto),
  useCard() {
    pdField.value = measurement.pd;
    setText(query(".card-measurement"), measurement.text);
    dialog.close();
    pdField.dispatchEvent(new Event("change", { bubbles: true }));
  },
};

export function bindCardEvents() {
  dialog.addEventListener("close", resetDialog);
  pdField.addEventListener("input", () => setText(query(".card-measurement"), ""));
  bindCornerHandles({
    onMove: () => invalidateResult("Measuring…"),
    onRelease() {
      correctionTimer = setTimeout(measureCorners, CORRECTION_DEBOUNCE_MS);
    },
  });
}

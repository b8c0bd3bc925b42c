// Opens a photo from a file or an example, and selects a face in it.
import { setText } from "../dom.js";
import { Status } from "../http.js";
import { stopCamera } from "./camera.js";
import { copyFile, discardPhoto, enqueuePhotoTask, sendPhoto } from "./core/api.js";
import { clearMessage, query, root, showMessage } from "./core/elements.js";
import { state } from "./core/state.js";
import { runTask } from "./core/tasks.js";
import { paintPreview } from "./core/view.js";
import { pauseRendering, requestRender } from "./preview.js";

const ALL_FACES = "all";
const PD_NOTICE = "The pupillary distance that you entered now applies to this face. Clear it if it is not theirs.";

function setPhoto(photo) {
  Object.assign(state, { photo, patch: null });
  root.classList.toggle("has-photo", !!photo);
  root.dataset.ownGlasses = photo?.ownGlasses ?? "none";
  query("[data-action=choose]").textContent = photo ? "New photo" : "Add a photo";
  const isGroup = photo?.faces > 1;
  const isEveryone = photo?.face === ALL_FACES;
  root.classList.toggle("has-everyone", isEveryone);
  Object.assign(query("[data-action=nextFace]"), { hidden: !isGroup, disabled: isEveryone });
  Object.assign(query("[data-action=everyone]"), { hidden: !isGroup, ariaPressed: isEveryone });
  setText(query(".photo-measurement"), photo?.measurement);
  paintPreview();
  requestRender();
}

function runPhotoTask(task) {
  clearMessage();
  stopCamera();
  return runTask("Finding your face…", () => pauseRendering(() => enqueuePhotoTask(task)));
}

export function openPhoto({ file, example }) {
  return runPhotoTask(async () => {
    const photo = await sendPhoto({ source: file ? { file: await copyFile(file) } : { example }, face: 0 });
    if (photo) setPhoto(photo);
  });
}

export const openPhotoFile = (file) => file && openPhoto({ file });

export function removePhoto() {
  discardPhoto();
  setPhoto(null);
}

async function reopenPhoto(source, face) {
  const photo = await sendPhoto({ source, face }, true);
  if (photo) setPhoto({ ...photo, faces: Math.max(photo.faces, state.photo.faces) });
}

// Open the next face that the server accepts, and report the ones that it rejects.
export function openNextFace() {
  return runPhotoTask(async () => {
    if (state.photo?.face === ALL_FACES) return;
    const messages = [];
    for (let offset = 1; offset < state.photo?.faces; offset++) {
      const face = (state.photo.face + offset) % state.photo.faces;
      try {
        await reopenPhoto(state.photo.source, face);
        if (state.typed.pd) messages.push(PD_NOTICE);
        break;
      } catch (error) {
        if (error.status !== Status.BAD_REQUEST) throw error;
        messages.push(`Face ${face + 1} was skipped. ${error.message}`);
      }
    }
    if (messages.length) showMessage(messages.join(" "));
  });
}

export function toggleEveryone() {
  return runPhotoTask(
    () => state.photo && reopenPhoto(state.photo.source, state.photo.face === ALL_FACES ? 0 : ALL_FACES),
  );
}

export function toggleOwnGlasses() {
  return runPhotoTask(async () => {
    if (!state.photo) return;
    const { keep, ...source } = state.photo.source;
    await reopenPhoto(keep ? source : { ...source, keep: true }, state.photo.face);
  });
}

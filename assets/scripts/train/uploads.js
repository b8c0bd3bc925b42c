// Uploads files to the fields of a job form.
import { setText } from "../dom.js";
import { createQueue } from "../queue.js";
import { callRoute, clearFormError, hasExpired, root, setHtml } from "./core.js";

export const UNREACHABLE_EVENT = "eyeforge-unreachable"; // dispatched on `root`

const CONCURRENT_UPLOADS = 3;
const SYSTEM_FILE_PATTERN = /(^|\/)(\.|__MACOSX\/|thumbs\.db$|desktop\.ini$)/i;

// Batches are uploaded one after another, and a job starts only after all of them.
const enqueueBatch = createQueue();
export const waitForUploads = () => enqueueBatch(() => {});

// Send a request to the field's route, and show the file list that it returns.
export async function updateFileList(field, method = "GET", query = "") {
  field.querySelector(".expired").hidden = true;
  setHtml(field.querySelector(".uploaded"), await (await callRoute(field.dataset.upload + query, method)).text());
}

// The list is fetched again first, since an upload to another field of the form postpones the expiry.
export async function showExpiredUploads() {
  for (const field of [...root.querySelectorAll("fieldset")].filter(hasExpired)) {
    await updateFileList(field);
    field.querySelector(".expired").hidden = Boolean(field.querySelector("time.expiry"));
  }
}

// Return an error message, or null on success.
async function uploadFile(field, name, file) {
  const maxBytes = +field.dataset.maxBytes;
  if (file.size > maxBytes) return `${name} is over ${maxBytes / 1e6} MB; send a smaller file.`;
  try {
    await callRoute(`${field.dataset.upload}?${new URLSearchParams({ name })}`, "POST", file);
    return null;
  } catch (error) {
    // The job list reports a lost connection while it lasts. This message stays true after a reconnection.
    return error.isUnreachable ? `${name} was not sent; add it again.` : error.message;
  }
}

// `entries` is a list of [name, file]. Return whether every file was accepted.
export function uploadEntries(field, entries) {
  const pending = entries.filter(([name]) => !SYSTEM_FILE_PATTERN.test(name));
  const total = pending.length;
  const messages = new Set();
  async function uploadPending() {
    while (pending.length) {
      const [name, file] = pending.shift();
      setText(field.querySelector(".sending"), `Sending ${total - pending.length} of ${total}…`);
      const message = await uploadFile(field, name, file);
      if (message) messages.add(message);
    }
  }
  return enqueueBatch(async () => {
    clearFormError(field.form);
    await Promise.all(Array.from({ length: CONCURRENT_UPLOADS }, uploadPending));
    await updateFileList(field).catch((error) =>
      error.isUnreachable ? root.dispatchEvent(new Event(UNREACHABLE_EVENT)) : messages.add(error.message),
    );
    setText(field.querySelector(".sending"));
    setText(field.querySelector(".message"), messages.size && ["Not added:", ...messages].join("\n"));
    return !messages.size;
  });
}

export function uploadFiles(field, files) {
  const entries = [...files].map((file) => [file.webkitRelativePath || file.name, file]);
  return uploadEntries(field, entries);
}

// Return [path, file] for a dropped file, or for every file under a dropped directory.
async function listFiles(entry) {
  if (entry.isFile) return [[entry.fullPath, await new Promise((resolve, reject) => entry.file(resolve, reject))]];
  const reader = entry.createReader();
  const children = [];
  while (true) {
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!batch.length) return (await Promise.all(children.map(listFiles))).flat();
    children.push(...batch);
  }
}

export async function uploadDropped(field, { items, files }) {
  const entries = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (!entries.some((entry) => entry.isDirectory)) return uploadFiles(field, files);
  return uploadEntries(field, (await Promise.all(entries.map(listFiles))).flat());
}

// Delete the upload `name`, or all of the field's uploads if `name` is empty.
export async function deleteUpload(field, name) {
  const messageElement = field.querySelector(".message");
  clearFormError(field.form);
  setText(messageElement);
  const query = name && `?${new URLSearchParams({ name })}`;
  await updateFileList(field, "DELETE", query).catch((error) => setText(messageElement, error.message));
}

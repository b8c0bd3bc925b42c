// Requests to the Try on routes.
import { Status, sendRequest } from "../../http.js";
import { createQueue } from "../../queue.js";
import { root } from "./elements.js";
import { getPreviewSide, getSubspaceId } from "./form.js";
import { state } from "./state.js";

const MAX_PHOTO_RESENDS = 2;
let discardCount = 0;

// Photos open one after another, so the last one chosen is the one that stays.
export const enqueuePhotoTask = createQueue();
export const getUrl = (path) => `tryon/${path}`;
export const sendGet = (path) => sendRequest(getUrl(path));
export const sendPost = (path, body, options) => sendRequest(getUrl(path), { method: "POST", body, ...options });
export const releaseToken = (token) => token && navigator.sendBeacon(getUrl("leave"), token);

function validateFileSize(file) {
  if (file?.size > +root.dataset.maxBytes) {
    throw new Error(`${file.name} is over 60 MB; save it as a JPEG and try again.`);
  }
}

// A copy in memory can be resent after the file on disk has been changed or deleted.
export async function copyFile(file) {
  validateFileSize(file);
  const bytes = await file.arrayBuffer().catch(() => {
    throw new Error(`${file.name} cannot be read; choose a photo file.`);
  });
  return new File([bytes], file.name);
}

function uploadFile(path, query, file, headers) {
  validateFileSize(file);
  const search = new URLSearchParams(file?.name ? { ...query, name: file.name } : query);
  return sendPost(`${path}?${search}`, file, { headers });
}

export const fetchDesign = async (linkOrFile) => (await uploadFile("reopen", getSubspaceId(), linkOrFile)).json();
export const matchFrame = async (file) => (await uploadFile("match", getSubspaceId(), file)).json();

const readMetadata = (response) => JSON.parse(response.headers.get("X-About"));

export async function decodeImage(response) {
  return { ...readMetadata(response), bitmap: await createImageBitmap(await response.blob()) };
}

// Return the server's review of a photo with a card. `corners` corrects an earlier review of the same `file`.
export async function sendCardPhoto(file, corners) {
  const response = await uploadFile("card", corners ? { corners: corners.join(" ") } : {}, file);
  return { ...readMetadata(response), blob: await response.blob() };
}

// Release the photo on the server, and discard the result of any `sendPhoto` call in progress.
export function discardPhoto() {
  discardCount++;
  releaseToken(state.photo.token);
}

// Return the opened photo, or null if it was discarded during the request. `source` is { file } or { example }, with
// `keep` if the face's own glasses stay on. With `isOnServer` the file is uploaded only if the server has evicted it.
export async function sendPhoto({ source, face, previewSide = getPreviewSide() }, isOnServer = false) {
  const { file, ...options } = source;
  const initialDiscardCount = discardCount;
  const query = { face, side: previewSide, ...options, ...(isOnServer && { same: true }) };
  const headers = { "X-Token": state.photo?.token ?? "" };
  try {
    const photo = await decodeImage(await uploadFile("photo", query, isOnServer ? null : file, headers));
    if (discardCount === initialDiscardCount) return { ...photo, source, face, previewSide };
    releaseToken(photo.token);
  } catch (error) {
    if (discardCount !== initialDiscardCount) return null;
    if (isOnServer && error.status === Status.GONE) return sendPhoto({ source, face, previewSide });
    throw error;
  }
  return null;
}

// Replace `expiredToken` without a repaint. Concurrent requests with one token share one upload.
function resendPhoto(expiredToken) {
  return enqueuePhotoTask(async () => {
    if (state.photo?.token !== expiredToken) return;
    const photo = await sendPhoto(state.photo);
    if (photo) state.photo.token = photo.token;
  });
}

// Post `parameters` with the photo's token. If the server has evicted the photo, resend it and repeat the request.
export async function postDesign(path, parameters) {
  for (let resendCount = 0; ; resendCount++) {
    const token = state.photo?.token;
    try {
      return await sendPost(path, JSON.stringify({ ...parameters, token }), {
        usesGpu: parameters.engine !== "render",
      });
    } catch (error) {
      if (error.status !== Status.GONE || resendCount === MAX_PHOTO_RESENDS) throw error;
      await resendPhoto(token);
    }
  }
}

export const postForJson = async (path, parameters) => (await postDesign(path, parameters)).json();

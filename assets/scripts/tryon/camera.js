// Captures a photo with the camera.
import { query, root } from "./core/elements.js";
import { showPins } from "./core/view.js";

const CONSTRAINTS = { video: { facingMode: "user", width: { ideal: 1920 } } };
const video = query("video");
const defaultContainer = video.parentElement;
let controller = new AbortController();

function showStream(stream) {
  video.srcObject = stream;
  video.hidden = !stream;
  root.classList.toggle("has-camera", !!stream);
}

function stopTracks(stream) {
  for (const track of stream?.getTracks() ?? []) track.stop();
}

// This also cancels a request whose permission prompt is still open.
export function stopCamera() {
  controller.abort();
  stopTracks(video.srcObject);
  showStream(null);
}

async function playCamera(signal) {
  try {
    const stream = await navigator.mediaDevices.getUserMedia(CONSTRAINTS);
    if (signal.aborted) return stopTracks(stream);
    showPins(false);
    showStream(stream);
    await video.play();
  } catch {
    if (signal.aborted) return;
    throw new Error("The camera cannot be opened; allow it in the browser, or add a photo instead.");
  }
}

// Show the camera's video in `container`.
export function startCamera(container = defaultContainer) {
  stopCamera();
  container.append(video);
  controller = new AbortController();
  const { signal } = controller;
  return Promise.race([playCamera(signal), new Promise((resolve) => signal.addEventListener("abort", resolve))]);
}

// Stop the camera and return its last frame as a JPEG file. Return null if it has no frame yet.
export async function capturePhoto() {
  if (!video.videoWidth) return null;
  const frame = new OffscreenCanvas(video.videoWidth, video.videoHeight);
  frame.getContext("2d").drawImage(video, 0, 0);
  stopCamera();
  return new File([await frame.convertToBlob({ type: "image/jpeg", quality: 0.95 })], "the camera's picture");
}

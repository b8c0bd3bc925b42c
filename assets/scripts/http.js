// HTTP requests of the Try on and Train tabs. Paths are relative to the page, so they work behind any proxy.
export const UNREACHABLE_MESSAGE = "The app cannot be reached; check that it is running, and try again.";
export const Status = { NO_CONTENT: 204, BAD_REQUEST: 400, NOT_FOUND: 404, GONE: 410, TOO_LARGE: 413 };

const TOO_LARGE_MESSAGE = "The file is too large for this site's proxy; choose a smaller one.";
const GATEWAY_STATUSES = [502, 503, 504];
const SAME_ORIGIN_HEADER = { "X-Requested-With": "eyeforge" }; // see eyeforge/ui/http/access.py

// Request the visitor's ZeroGPU token from the embedding Spaces page, as Gradio's client does before it joins the
// queue. Gradio sets `supports_zerogpu_headers` only after it has verified the parent's origin.
function getZeroGpuHeaders() {
  if (!window.supports_zerogpu_headers) return {};
  const { port1, port2 } = new MessageChannel();
  window.parent.postMessage("zerogpu-headers", "*", [port2]);
  return new Promise((resolve) => {
    port1.onmessage = ({ data }) => resolve(data);
  }).finally(() => port1.close());
}

// Return a 2xx response. Otherwise throw an error with the server's `message` and `status`, or with `isUnreachable`.
export async function sendRequest(path, { usesGpu = false, headers, ...options } = {}) {
  const allHeaders = { ...headers, ...(usesGpu && (await getZeroGpuHeaders())), ...SAME_ORIGIN_HEADER };
  const response = await fetch(path, { ...options, headers: allHeaders }).catch(() => null);
  if (response?.ok) return response;
  const message = (await response?.json().catch(() => null))?.message;
  if (!response || (!message && GATEWAY_STATUSES.includes(response.status))) {
    throw Object.assign(new Error(UNREACHABLE_MESSAGE), { isUnreachable: true });
  }
  const { status } = response;
  const fallback =
    status === Status.TOO_LARGE ? TOO_LARGE_MESSAGE : `The request failed with HTTP status ${status}; try again.`;
  throw Object.assign(new Error(message ?? fallback), { status });
}

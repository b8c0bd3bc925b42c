// Downloads, exports, design links and the 3D viewer.
import { postDesign, postForJson } from "./core/api.js";
import { form, query } from "./core/elements.js";
import { state } from "./core/state.js";
import { showModelViewer } from "./core/view.js";
import { runWithParameters } from "./fields.js";

const OBJECT_URL_LIFETIME_MS = 60_000;

function saveBlob(blob, fileName) {
  const anchor = Object.assign(document.createElement("a"), { download: fileName, href: URL.createObjectURL(blob) });
  anchor.click();
  setTimeout(() => URL.revokeObjectURL(anchor.href), OBJECT_URL_LIFETIME_MS);
}

export function downloadImage() {
  const view = query(".pins").hidden ? { before: state.isShowingBefore } : { pins: state.pins };
  return runWithParameters("Drawing at full size…", async (parameters) => {
    saveBlob(await (await postDesign("download", { ...parameters, ...view })).blob(), "eyeforge.jpg");
  });
}

export function exportFrame(suffix) {
  return runWithParameters("Exporting…", async (parameters) => {
    saveBlob(await (await postDesign("export", { ...parameters, suffix })).blob(), `eyeforge${suffix}`);
  });
}

export function saveDesign() {
  return runWithParameters("", async (parameters) => {
    const { design } = await postForJson("keep", parameters);
    saveBlob(new Blob([JSON.stringify(design)]), "eyeforge-design.json");
  });
}

// The link omits the page's query, which holds a private Space's `__sign` or the owner's token.
export function copyLink() {
  return runWithParameters("", async (parameters) => {
    const { revision } = state;
    const link = location.origin + location.pathname + (await postForJson("keep", parameters)).link;
    if (revision === state.revision) Object.assign(form.elements.link, { value: link, hidden: false }).select();
    await navigator.clipboard?.writeText(link).catch(() => {}); // without permission, the link stays selected
  });
}

// `triggerEvent` sends a Gradio event; eyeforge/ui/tryon/tab.py handles "expand".
export function openModelViewer(triggerEvent) {
  return runWithParameters("", async (parameters) => {
    triggerEvent("expand", { design: (await postForJson("keep", parameters)).design });
    showModelViewer(true);
    document.querySelector("#close-model").focus();
  });
}

// The size report of the displayed design.
import { setText } from "../dom.js";
import { postForJson } from "./core/api.js";
import { getFields, query, root } from "./core/elements.js";
import { hasMetricSizes, readParameters } from "./core/form.js";
import { state } from "./core/state.js";

const DEBOUNCE_MS = 150;
const FIT_LABELS = {
  narrow: "narrow for you",
  unknown: "cannot tell the fit",
  right: "right width",
  wide: "wide for you",
};
let latestTimer = 0;

export function formatSummary({ marking, sizeSource, fit }) {
  if (!fit) return marking;
  const label = FIT_LABELS[fit.verdict];
  if (!sizeSource) return `${marking} (estimate) · ${label}`;
  return `${marking} · ${label}${fit.estimated && fit.verdict !== "unknown" ? " (estimate)" : ""}`;
}

// While a field holds a rejected value, the report lists the errors and gives no figures.
function getReportLines(report) {
  if (!hasMetricSizes()) return ["This engine's glasses have no sizes."];
  if (state.fieldErrors.size) return getFields().flatMap((input) => state.fieldErrors.get(input)?.message ?? []);
  return report?.lines ?? [];
}

async function updateReport() {
  const timer = latestTimer;
  const report = hasMetricSizes() ? await postForJson("report", readParameters()).catch(() => null) : null;
  if (timer !== latestTimer) return;
  setText(query(".marking"), report && formatSummary(report));
  const createItem = (textContent) => Object.assign(document.createElement("li"), { textContent });
  query(".report").replaceChildren(...getReportLines(report).map(createItem));
  root.dataset.reported = String(!!report || !hasMetricSizes());
}

export function scheduleReport() {
  root.dataset.reported = "false";
  clearTimeout(latestTimer);
  latestTimer = setTimeout(updateReport, DEBOUNCE_MS);
}

// The page's heading under `teasense annotate`: the file, and where its labels are saved.
import { createHtml, replaceContent } from "dom";
import { formatCount, formatDuration } from "format";

/** Draw `status`, which has `annotating`, in the heading's three lines. */
export function drawAnnotationStatus({ annotating, channels, contexts, storage_fault: fault }, [titleLine, summaryLine, healthLine]) {
  const durationS = annotating.parts.reduce((sum, { start, end }) => sum + end - start, 0);
  document.querySelector("main").classList.add("annotating");
  document.querySelector("main").classList.remove("stale");
  document.title = `${annotating.file} · teasense`;
  if (titleLine.textContent !== annotating.file) replaceContent(titleLine, annotating.file);
  const progress = annotating.is_deciding ? "deciding again…" : contexts.length ? formatCount(contexts.length, "context") : "drag over the signals to add the first label";
  replaceContent(summaryLine, `${formatDuration(durationS)} · ${formatCount(channels.length, "channel")} · ${progress}`);
  replaceContent(healthLine, fault ? createHtml("span", { class: "alarm", role: "alert" }, fault) : `Every change is saved to ${annotating.saved_to.join(" and ")}`);
}

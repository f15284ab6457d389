// The dialog that explains the decision for one moment.
import { showDialog } from "dialogs";
import { createButton, createHtml, createLegendKey, createNote, createTable } from "dom";
import { formatLabelSpan, formatPercent, formatTimeText } from "format";
import { UNKNOWN } from "palette";

/**
 * Show `view`, a result of the `explain` operation. `cluster` is the moment's cluster, if it has one.
 * Resolve to {cluster} or {label} if the user chose to name or edit one.
 */
export function showExplanation(view, palette, cluster) {
  const { context, confidence, recorded, labelled, novelty, rival, cues, labels } = view;
  const summary = [
    context === UNKNOWN ? (labels.length ? "This moment matches nothing that you have taught." : "Nothing has a name yet.") : `Recognised as ${context}, ${formatPercent(confidence)} sure.`,
    recorded !== null && recorded !== context && `At the time, the decision was ${recorded}.`,
    labelled && `You labelled it ${labelled}.`,
    novelty !== null && `Novelty ${novelty.toFixed(2)}: above 1, a moment is unlike everything taught.`,
    cluster && `It is in cluster ${cluster.id}: ${cluster.traits}.`,
  ].filter(Boolean);
  return showDialog(`Why ${context} at ${formatTimeText(view.time)}${view.time.includes("T") ? "" : " s"}?`, (close) => [
    createNote(summary.join(" ")),
    labels.length ? [createHtml("h3", {}, "Nearest labels"), createTable(["Context", "Label", "Distance"], labels.map((label) => [
      createLegendKey(palette.getColour(label.context), label.context),
      createButton(formatLabelSpan(label), () => close({ label }), { class: "link", title: `Edit label ${label.id}` }), label.distance.toFixed(1)]))] : null,
    cues.length ? [createHtml("h3", {}, "Deciding cues"), createTable(["Cue", `Compared with ${rival}`, "Share"],
      cues.map(({ cue, higher, share }) => [cue, higher ? "higher" : "lower", formatPercent(share)]))] : null,
    createHtml("div", { class: "row" }, cluster ? createButton(`Name cluster ${cluster.id}`, () => close({ cluster }), { class: "primary" }) : null,
      createButton("Close", () => close(), { autofocus: "" })),
  ]);
}

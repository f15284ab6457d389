// The list of contexts, with each one's validation score, next step and labels, and the label editor.
import { promptForName } from "dialogs";
import { createButton, createHtml, createNote, createPanel, createSwatch, replaceContent } from "dom";
import { formatCount, formatDuration, formatLabelSpan, formatPercent, formatSentence, formatTimeText } from "format";

const MAX_LISTED_LABELS = 200;

/** Create the panel. Its `drawContexts()` draws `state.palette`, and `refreshScores()` fetches scores and labels. */
export function createContextPanel(widthClass, state, client, commands) {
  const { runAction, runCommand } = commands;
  const panel = createPanel("Contexts", widthClass);
  let [scores, expandedIndex, labels] = [new Map(), null, []]; // A colour index identifies a context across renames.
  const getIndex = (name) => state.palette.indices.get(name);
  const createControl = (text, subject, key, action, attributes = {}) =>
    createButton(text, () => runAction(action), { "aria-label": `${text} ${subject}`, "data-key": `${text} ${key}`, ...attributes });

  const renameContext = (old) => promptForName({ title: `Rename ${old}`, paragraphs: ["Its past is renamed too."], submitText: "Rename", value: old },
    (name) => runCommand("rename", { old, new: name }));
  const mergeContext = (source) => promptForName({
    title: `Merge ${source} into`, paragraphs: [`All labels of ${source} then belong to the other context.`], submitText: "Merge",
    suggestions: state.palette.contexts.filter((name) => name !== source),
  }, (target) => runCommand("merge", { source, target }));

  async function fetchLabels() {
    const name = state.palette.contexts.find((context) => getIndex(context) === expandedIndex);
    labels = name === undefined ? [] : await client.callOperation("labels", { name });
    panel.drawContexts();
  }
  function toggleLabels(name) {
    expandedIndex = expandedIndex === getIndex(name) ? null : getIndex(name);
    return fetchLabels();
  }
  const showLabel = ({ recording, start_s: start, end_s: end }) => document.dispatchEvent(new CustomEvent("teasense:show-span", { detail: { recording, start, end } }));

  function createLabelRow(label) {
    const subject = `label ${label.id}`;
    return createHtml("li", {}, createHtml("div", {}, formatLabelSpan(label), createHtml("span", { class: "note" }, describeLabelExtent(label))),
      createControl("Show", subject, subject, () => showLabel(label)), createControl("Edit", subject, subject, () => editLabel(label, state.palette, commands)),
      createControl("Delete", subject, subject, () => runCommand("delete_label", { id: label.id })));
  }
  function createContextRow(name) {
    const [score, key, isExpanded] = [scores.get(name), getIndex(name), getIndex(name) === expandedIndex];
    const ownLabels = labels.filter((label) => label.context === name);
    return createHtml("li", { class: "context" },
      createHtml("div", {}, createSwatch(state.palette.getColour(name)), createHtml("strong", {}, name),
        createHtml("span", { class: "note" }, score ? describeScore(score) : "Checking…"),
        createHtml("span", { class: score?.next_step ? "note next-step" : "note" }, !score ? "\u00a0" : score.next_step ? `Next: ${score.next_step}.` : "Needs no more teaching.")),
      createHtml("span", { class: "row" },
        createControl("Labels", `of ${name}`, key, () => toggleLabels(name), { "aria-expanded": isExpanded }),
        createControl("Rename", name, key, () => renameContext(name)),
        state.palette.contexts.length > 1 ? createControl("Merge", name, key, () => mergeContext(name)) : null,
        createControl("Forget", name, key, () => runCommand("forget", { name }))),
      isExpanded ? createHtml("ul", { class: "list labels", "aria-label": `Labels of ${name}` }, ownLabels.slice(-MAX_LISTED_LABELS).reverse().map(createLabelRow),
        ownLabels.length > MAX_LISTED_LABELS ? createHtml("li", { class: "note" }, "The console's labels command lists the older ones.") : null) : null);
  }

  panel.drawContexts = () => replaceContent(panel.body, state.palette.contexts.length
    ? [createHtml("ul", { class: "list scrollable" }, state.palette.contexts.map(createContextRow)),
      createNote(`Recall is the share of a context's labelled time that is recognised when that part is left out of teaching.${
        [...scores.values()].some((score) => score.optimistic) ? " Slow sensors drift, so expect less on another day." : ""}`)]
    : createNote("None yet. A context is a situation that you have named, such as “walking” or “cooking”. Name a cluster, or drag over the timeline."));
  panel.refreshScores = async () => {
    await fetchLabels();
    scores = new Map((await client.callOperation("validate_contexts")).map((score) => [score.name, score]));
    panel.drawContexts();
  };
  return panel;
}

function describeScore({ seconds, labels, recall, confused_with: confusedWith }) {
  const recallText = recall === null ? "too little to measure recall" : `recall ${formatPercent(recall)}`;
  return [`Taught ${formatDuration(seconds)} in ${formatCount(labels, "label")}`, recallText, confusedWith && `confused with ${confusedWith}`].filter(Boolean).join(" · ");
}

function describeLabelExtent({ id, start_s: start, end_s: end, effective_s: effectiveS, on_timeline: isOnTimeline, recording }) {
  const overriddenS = end - start - effectiveS;
  return `Label ${id}: ${formatDuration(end - start)}${isOnTimeline ? "" : ` of recording ${recording}`}` +
    (overriddenS >= 0.5 ? `, of which later labels override ${formatDuration(overriddenS)}` : "");
}

/** Show the editor of `label`, a result of the `labels` operation. */
export async function editLabel(label, palette, { runCommand }) {
  const inputs = [label.start, label.end].map((time) => createHtml("input", { autocomplete: "off", required: "", value: formatTimeText(time) }));
  const outcome = await promptForName({
    title: `Edit label ${label.id}`, submitText: "Save", value: label.context, suggestions: palette.contexts, extraButtons: ["Delete"],
    paragraphs: [formatSentence(describeLabelExtent(label)), "Only this label changes. With new times, it overrides any other label between them."],
    fields: createHtml("div", { class: "row times" }, ["From", "To"].map((text, index) => createHtml("label", {}, text, inputs[index]))),
  }, (name) => {
    const [start, end] = inputs.map((input) => (input.value === input.defaultValue ? null : input.value));
    return name === label.context && start === null && end === null ? null : runCommand("edit_label", { id: label.id, name, start, end });
  });
  if (outcome === "Delete") await runCommand("delete_label", { id: label.id });
}

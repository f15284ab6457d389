// Labelling and explanation of a cluster, a timeline span or a moment.
import { editLabel } from "contexts";
import { promptForName } from "dialogs";
import { showExplanation } from "explanation";
import { formatCount, formatDuration } from "format";
import { UNKNOWN } from "palette";
import { formatSpan } from "timeline";

const QUESTION_COUNT = 5;

/**
 * Create the labelling actions of a page. `state` ({palette, terrain, timeline, spanS, end}) is only read.
 * `view` implements `setPrompt({spans, clusterId} or null)` and `setRange(spanS, end)`.
 */
export function createLabelActions(state, client, commands, view) {
  const { runAction, runCommand, showMessage } = commands;

  /** Show a dialog that states every span and every overridden label, and then label exactly those spans. */
  async function promptForLabel(requestedSpans, { title, description, clusterId = null, recording = null, ...options }) {
    view.setPrompt({ spans: requestedSpans, clusterId });
    try {
      const { spans, seconds, overridden } = await client.callOperation("preview", { spans: requestedSpans, recording });
      const times = spans.map((span) => formatSpan(state.timeline, ...span)).join("; ");
      const paragraphs = [description, `This labels ${formatDuration(seconds)}${spans.length > 1 ? ` in ${formatCount(spans.length, "visit")}` : ""}: ${times}.`,
        overridden.length && `It overrides your labels of ${overridden.map(([name, overriddenS]) => `${name} (${formatDuration(overriddenS)})`).join(", ")}.`];
      return await promptForName({ title: title ?? `Name this stretch of ${formatDuration(seconds)}`, paragraphs, suggestions: state.palette.contexts, ...options },
        (name) => runCommand("teach", { spans: spans.map(([start, end]) => [start, end, name, null]), recording, exact: true }));
    } finally {
      view.setPrompt(null);
    }
  }

  function labelCluster({ id, seconds, traits, context, to_name: spans }) {
    const description = `Seen for ${formatDuration(seconds)}: ${traits}.${context === UNKNOWN ? "" : ` It is already recognised as ${context}.`}`;
    return promptForLabel(spans, { title: `Name cluster ${id}`, description, clusterId: id });
  }

  /** Label the time of the click, regardless of how long the dialog stays open. */
  async function labelPresent() {
    if (!state.live?.status.connected) throw new Error("no readings are arriving, so the current time cannot be labelled");
    await promptForLabel([await client.callOperation("present")], { title: "Name the present" });
  }

  async function askQuestions() {
    const questions = await client.callOperation("questions", { count: QUESTION_COUNT });
    if (!questions.length) return showMessage("there is nothing to ask about yet");
    const { spanS, end } = state;
    try {
      for (const [index, { start_s, end_s, spans, traits, guess, recording }] of questions.entries()) {
        if (start_s < state.timeline.start || end_s > state.timeline.end) view.setRange(spanS, end_s + spanS / 2);
        const description = `${formatSpan(state.timeline, start_s, end_s)}: ${traits}.`;
        const options = { title: `What was this? ${index + 1} of ${questions.length}`, description, recording, value: guess === UNKNOWN ? "" : guess, extraButtons: ["Skip"] };
        if ((await promptForLabel(spans, options)) === "cancelled") break;
      }
    } finally {
      view.setRange(spanS, end);
    }
  }

  /** Explain the moment at `time`, by default the latest one. */
  async function explainMoment({ time = null, recording = null } = {}) {
    const explanation = await client.callOperation("explain", { time, recording });
    const moment = explanation.time_s;
    const clusters = ((time === null || state.timeline.is_latest) && state.terrain?.clusters) || [];
    const cluster = clusters.find(({ visits }) => visits.some(([start, end]) => start <= moment && moment <= end));
    view.setPrompt({ spans: [[moment, moment]] });
    const choice = await showExplanation(explanation, state.palette, cluster);
    view.setPrompt(null);
    if (choice.cluster) await labelCluster(choice.cluster);
    if (choice.label) await editLabel(choice.label, state.palette, commands);
  }

  const actions = {
    labelCluster, labelPresent, askQuestions, explainMoment,
    labelSpan: (span) => promptForLabel([span], { recording: state.timeline.recording }),
    editLabel: async (id) => editLabel((await client.callOperation("labels", { id }))[0], state.palette, commands),
  };
  return Object.fromEntries(Object.entries(actions).map(([name, action]) => [name, (argument) => runAction(() => action(argument))]));
}

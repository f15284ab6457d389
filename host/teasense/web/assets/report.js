// Entry point of the profile report.
import { createDayChart, createRectangles } from "charts";
import { addTooltip, createHtml, createLegendKey, createNote, createPanel, createTable, mountPage, readEmbeddedFigures, replaceContent } from "dom";
import { DAY_S, HOUR_S, formatCount, formatDuration } from "format";
import { createPalette } from "palette";
import { createSignalsView } from "signals";
import { createClusterList, createMapsView, createPhasePanel, createTransitionGraph } from "terrain";
import { createSpanButtons, createTimelineChart, createTimelineLegend } from "timeline";

const MIN_MIXTURE_SHARE = 0.05;
const figures = readEmbeddedFigures();
const { terrain, timelines, days, trail } = figures;
const palette = createPalette(figures.contexts, terrain.colours);
const createLegend = (names) => createHtml("div", { class: "legend" }, names.map((name) => createLegendKey(palette.getColour(name), name)));

const totalSeconds = new Map();
for (const [name, seconds] of days.flatMap((day) => day.seconds)) totalSeconds.set(name, (totalSeconds.get(name) ?? 0) + seconds);
const rankedContexts = [...totalSeconds.keys()].sort((a, b) => totalSeconds.get(b) - totalSeconds.get(a));
// A recording with relative timestamps has no calendar days.
const undatedRecordingCount = new Set(days.map((day) => day.recording).filter(Boolean)).size;
const datedDayCount = days.filter((day) => !day.recording).length;
const coverage = [datedDayCount || !undatedRecordingCount ? `on ${formatCount(datedDayCount, "day")}` : null, undatedRecordingCount ? `in ${formatCount(undatedRecordingCount, "undated recording")}` : null];
const hasDayChart = days.length > 1 || totalSeconds.values().reduce((sum, seconds) => sum + seconds, 0) >= HOUR_S; // Otherwise it is blank.
const formatDay = ({ day, recording }) => (recording ? `#${recording}, day ${day}` : day);

/** Add to a cluster's traits the parts of it that the totals count under another context. */
function describeMixture(cluster) {
  const others = cluster.others.filter(([, seconds]) => seconds >= Math.max(1, MIN_MIXTURE_SHARE * cluster.seconds));
  const mixture = others.length ? `also ${others.map(([name, seconds]) => `${formatDuration(seconds)} of ${name}`).join(", ")}` : "";
  return { ...cluster, traits: [cluster.traits, mixture].filter(Boolean).join("; ") };
}

function createTimelinePanel() {
  const drawTimeline = (_, index) => replaceContent(node.body, createTimelineChart(palette, timelines[index], terrain.clusters), createTimelineLegend(palette, timelines[index], terrain.clusters));
  const buttons = createSpanButtons(timelines.map((timeline) => timeline.span_s), drawTimeline);
  const node = createPanel("Timeline", "", [], createHtml("div", { class: "button-group" }, buttons));
  buttons.at(-1).click();
  buttons[0].hidden = buttons.length === 1;
  return node;
}

function createContextDayChart() {
  return createDayChart("Contexts by day and hour", days.map(formatDay), (x, y) => {
    const rectangles = new Map(rankedContexts.map((name) => [name, []]));
    days.forEach(({ mostly, seconds }, row) => mostly.forEach((contextIndex, bin) => {
      if (contextIndex < 0) return;
      const [contextRectangles, right] = [rectangles.get(seconds[contextIndex][0]), x(((bin + 1) * DAY_S) / mostly.length)];
      if (mostly[bin - 1] === contextIndex) contextRectangles.at(-1)[2] = right;
      else contextRectangles.push([x((bin * DAY_S) / mostly.length), y(row + 0.08), right, y(row + 0.92)]);
    }));
    return [...rectangles].map(([name, contextRectangles]) => addTooltip(createRectangles(contextRectangles, palette.getColour(name)), name));
  }, 74);
}

function createDayTable() {
  const createRow = (title, seconds) => [title, ...rankedContexts.map((name) => (seconds.has(name) ? formatDuration(seconds.get(name)) : "–"))];
  return createHtml("div", { class: "wide-table scrollable", tabindex: 0 }, createTable(["Day", ...rankedContexts.map((name) => createLegendKey(palette.getColour(name), name))],
    [createRow("All", totalSeconds), ...days.map((day) => createRow(formatDay(day), new Map(day.seconds))).reverse()]));
}

const [mapsView, phasePanel] = [createMapsView(palette, terrain), createPhasePanel("third")];
mountPage("wide",
  createNote(`${formatCount(figures.contexts.length, "context")} from ${formatCount(figures.channels.length, "channel")}, ${coverage.filter(Boolean).join(" and ")}. ` +
    "This page shows when someone is home or asleep: share it with care."),
  createHtml("div", { class: "panels" },
    timelines.length ? createTimelinePanel() : null,
    days.length ? [
      !hasDayChart ? null : createPanel("Day by day", "", [createContextDayChart(), createLegend(rankedContexts), createNote("Each ten minutes has the colour of its commonest context." +
        (days.some((day) => day.recording) ? " A numbered recording has no dates, so its hours count from its zero." : ""))]),
      createPanel("Time in each context", "", [createDayTable(),
        createNote("Labelled time counts as labelled. The rest is decided with all that has been taught, as far back as the history goes.")])] : null,
    createPanel("Maps", "two-thirds", mapsView),
    createPanel("Clusters", "third", createClusterList(palette, terrain.clusters.map(describeMixture))),
    createPanel(figures.signals?.events ? "Events" : "Signals", "third", createHtml("div", { class: "scrollable" }, createSignalsView(figures.signals, palette))),
    phasePanel,
    createPanel("Transitions", "third", createTransitionGraph(palette, terrain.transitions))));
mapsView.drawTrail(trail);
phasePanel.drawPlot(palette, terrain, trail);

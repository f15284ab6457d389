// The history viewer: the timeline and every signal on one time axis, to zoom, pan and label.
import { DaemonUnavailableError } from "client";
import { createButton, createHtml, createNote, createPanel, replaceContent } from "dom";
import { DAY_S, formatDuration } from "format";
import { bindGestures } from "gestures";
import { createHistoryLanes } from "history_lanes";
import { createOverview } from "overview";
import { createLabelMarks, createSpanMark } from "signals";
import { SPAN_TITLES, createTimelineChart, createTimelineLegend, formatSpan } from "timeline";
import { Viewport } from "viewport";

const HINTS = {
  pointer: "Drag to label. Scroll to zoom; drag the time axis to pan.",
  touch: "Drag to label. Use two fingers to zoom and pan.",
  keyboard: "Arrows move, Shift and arrows select, Enter names, Space explains, E edits a label. + and − zoom; comma and full stop pan.",
};
const MARGIN = { plain: 58, narrow: 78, wide: 136, right: 16 }; // Pixels. The left margin holds the lanes' names.
const NARROW_WIDTH = 600;
const CLICK_TOLERANCE_PIXELS = 3;
const SHOWN_SPAN_RATIO = 3; // The visible span over a span that is to be shown.
const dispatchPageEvent = (type, detail) => document.dispatchEvent(new CustomEvent(`teasense:${type}`, { detail }));

/**
 * Create the viewer. It reads `state` ({palette, terrain, highlightedSpans}), and keeps its {timeline, spanS, end} current.
 * `handlers` implements `labelSpan([start, end])`, `labelCluster(index)` and `showError(error)`.
 */
export function createViewer(state, client, handlers) {
  let [revision, parts, hasSignals, selection, shownSpan, frame, lanes] = [null, null, false, null, null, null, null];
  let width = 0; // Cached, because reading it after a change to the document forces a layout.
  const showError = (error) => error instanceof DaemonUnavailableError || handlers.showError(error); // The heading reports an outage.
  const viewport = new Viewport(client, () => ({ width, revision, hasSignals }), scheduleDraw, showError);

  const [chartBox, lanesBox, marksBox, legendBox] = ["decisions", "history-lanes", "span-marks", ""].map((name) => createHtml("div", { class: name }));
  const element = createHtml("div", { id: "timeline", tabindex: 0, role: "application", "aria-label": "Timeline", "aria-describedby": "hint" },
    chartBox, createHtml("div", { class: "history" }, lanesBox, marksBox));
  const [hintText, rangeText] = [createHtml("p", { id: "hint", class: "note", "aria-live": "polite" }), createHtml("span", { id: "visible-span", class: "note" })];
  const overview = createOverview(client, viewport, showError);
  const createIconButton = (text, label, action) => createButton(text, action, { "aria-label": label, title: label, class: "icon" });
  const spanButtons = new Map(SPAN_TITLES.entries().map(([spanS, title]) => [spanS, createButton(title, () => zoomToSpan(spanS))]));
  const [allButton, nowButton] = [createButton("All", () => zoomToSpan(Infinity)), createButton("Now", () => viewport.setRange(viewport.spanS, null, null))];
  const laterButton = createIconButton("›", "Later", () => viewport.panBy(0.75));
  const signalsButton = createButton("Signals", () => showSignals(!hasSignals), { "aria-pressed": false, title: "Show every signal under the timeline" });
  const panButton = createButton("Pan", () => panButton.setAttribute("aria-pressed", element.classList.toggle("panning")), { "aria-pressed": false, title: "Make a drag pan, not label" });
  const partSelect = Object.assign(createHtml("select", { "aria-label": "Part of the recording", hidden: "" }), { onchange: () => showPart(parts[partSelect.selectedIndex]) });
  const createGroup = (...buttons) => createHtml("div", { class: "button-group" }, buttons);
  const panel = createPanel("Timeline", "viewer", [overview, element, legendBox, hintText], [rangeText, partSelect, createHtml("div", { class: "row" },
    createGroup(createIconButton("‹", "Earlier", () => viewport.panBy(-0.75)), createIconButton("−", "Zoom out", () => viewport.zoomBy(2)),
      createIconButton("+", "Zoom in", () => viewport.zoomBy(0.5)), laterButton),
    panButton, signalsButton, nowButton, createGroup([...spanButtons.values()], allButton))]);

  const getMargin = () => (!hasSignals ? MARGIN.plain : width < NARROW_WIDTH ? MARGIN.narrow : MARGIN.wide);
  const getPlotBox = () => ({ left: element.getBoundingClientRect().left + getMargin(), width: width - getMargin() - MARGIN.right });
  const getClusters = () => (viewport.timeline.is_latest && state.terrain?.clusters) || [];
  const zoomToSpan = (spanS) => viewport.zoomBy(Math.min(spanS, viewport.maxSpanS) / viewport.spanS);

  function showSignals(isShown) {
    signalsButton.setAttribute("aria-pressed", (hasSignals = isShown));
    scheduleDraw();
    viewport.loadData();
  }

  function showPart(part, spanS = Infinity, end = null) {
    viewport.bounds = part;
    partSelect.selectedIndex = parts.indexOf(part);
    viewport.setRange(spanS, end, part.recording);
    overview.update(state.palette, revision);
  }

  function showSpan({ recording = null, start, end }) {
    const spanS = Math.max(SHOWN_SPAN_RATIO * (end - start), 10);
    const [viewEnd, part] = [(start + end + spanS) / 2, parts?.find((candidate) => candidate.recording === (recording ?? viewport.recording))];
    [shownSpan, viewport.bounds] = [[start, end], null];
    if (part) showPart(part, spanS, viewEnd);
    else viewport.setRange(spanS, viewEnd, recording);
    showSignals(true);
    panel.scrollIntoView({ block: "nearest" });
  }

  function selectTime(time, lane) {
    const toleranceS = (CLICK_TOLERANCE_PIXELS * viewport.spanS) / getPlotBox().width;
    const findSpan = (spans) => [0, toleranceS].map((margin) => spans.find(([start, end]) => start - margin <= time && time <= end + margin)).find(Boolean);
    const label = lane === "labels" && findSpan(viewport.timeline.labels);
    const clusterIndex = lane === "clusters" ? getClusters().findIndex(({ visits }) => visits.some(([start, end]) => start <= time && time <= end)) : -1;
    if (label) dispatchPageEvent("label", { id: label[3] });
    else if (clusterIndex >= 0) handlers.labelCluster(clusterIndex);
    else dispatchPageEvent("moment", { time, recording: viewport.timeline.recording });
  }

  function scheduleDraw() {
    const { spanS, end, timeline, range } = viewport;
    Object.assign(state, { spanS, end, timeline: timeline && { ...timeline, ...range } });
    frame ??= requestAnimationFrame(() => {
      frame = null;
      drawControls();
      drawPlots();
    });
  }

  function drawControls() {
    const { spanS, end, bounds, maxSpanS, timeline, range } = viewport;
    for (const [buttonSpanS, button] of spanButtons) {
      button.hidden = buttonSpanS >= maxSpanS;
      button.setAttribute("aria-pressed", Math.abs(spanS - buttonSpanS) < 1e-3);
    }
    allButton.setAttribute("aria-pressed", spanS > maxSpanS - 1e-3);
    [allButton.hidden, nowButton.hidden, signalsButton.hidden] = [!bounds, parts !== null, parts !== null];
    nowButton.setAttribute("aria-pressed", end === null && timeline?.is_latest !== false);
    rangeText.textContent = !timeline ? "" : end === null ? `The last ${formatDuration(spanS)}` : formatSpan(timeline, range.start, range.end);
    const hint = element.matches(":focus-visible") ? HINTS.keyboard : matchMedia("(pointer: coarse)").matches ? HINTS.touch : HINTS.pointer;
    const text = selection ? formatSpan(timeline, ...selection) : hint;
    if (hintText.textContent !== text) hintText.textContent = text;
    overview.drawRange();
  }

  function drawPlots() {
    const { timeline, range } = viewport;
    if (!timeline) return replaceContent(chartBox, createNote("No readings yet."));
    const highlightedSpans = selection ? [selection] : state.highlightedSpans.length ? state.highlightedSpans : shownSpan ? [shownSpan] : [];
    panel.style.setProperty("--margin", `${getMargin()}px`);
    replaceContent(chartBox, createTimelineChart(state.palette, timeline, getClusters(), highlightedSpans, { ...range, margin: getMargin() }));
    const signals = hasSignals ? viewport.signals : null;
    if (lanes?.signals !== signals) {
      lanes = { signals, node: signals && createHistoryLanes(signals) };
      replaceContent(lanesBox, lanes.node);
    }
    lanes.node?.setRange(range);
    marksBox.hidden = !signals?.channels.length;
    replaceContent(marksBox, marksBox.hidden ? [] : [createLabelMarks(state.palette, timeline.labels, range), highlightedSpans.map((span) => createSpanMark(span, range, "selected"))]);
    const legend = createTimelineLegend(state.palette, timeline, getClusters());
    if (!legend.isEqualNode(legendBox.firstChild)) replaceContent(legendBox, legend);
  }

  bindGestures(element, viewport, {
    getPlotBox, selectTime, selectSpan: handlers.labelSpan,
    isPanMode: () => element.classList.contains("panning"),
    getLaneAt: ({ target, clientY }) => (chartBox.contains(target) ? chartBox.firstChild.getLaneAt(clientY) : "signals"),
    showSelection(span) {
      [selection, shownSpan] = [span, null];
      scheduleDraw();
    },
  });
  for (const type of ["focus", "blur"]) element.addEventListener(type, scheduleDraw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    lanes = null; // A canvas keeps the colour that it was drawn in.
    scheduleDraw();
  });
  new ResizeObserver(() => {
    width = element.clientWidth;
    scheduleDraw();
  }).observe(element);
  document.addEventListener("teasense:show-span", ({ detail }) => showSpan(detail));

  /** Take a result of the `live` operation, and reload what has expired. */
  function update({ status: { annotating }, signals, revision: profileRevision }) {
    const isFirstUpdate = revision === null;
    revision = `${profileRevision} ${annotating?.decision_revision}`;
    if (annotating && !parts) {
      [parts, hasSignals, partSelect.hidden] = [annotating.parts, true, annotating.parts.length < 2];
      replaceContent(partSelect, parts.map(({ start, end }, index) => createHtml("option", {}, `Part ${index + 1} of ${parts.length}, ${formatDuration(end - start)}`)));
      showPart(parts.at(-1));
    } else if (!annotating && signals?.events && (isFirstUpdate || !viewport.timeline)) viewport.setRange(DAY_S, null); // A home's events are sparse.
    overview.update(state.palette, revision);
    viewport.loadData();
  }
  return { panel, update, draw: scheduleDraw, setRange: (spanS, end) => viewport.setRange(spanS, end) };
}

// Timeline view: decisions, cluster visits and labels.
import { createChart, createRectangles } from "charts";
import { addTooltip, createButton, createHtml, createLegendKey, createSvg, populateNode } from "dom";
import { DAY_S, HOUR_S, getTimeOfDay } from "format";
import { UNKNOWN, getClusterTitle } from "palette";

export const SPAN_TITLES = new Map([[60, "1 min"], [600, "10 min"], [HOUR_S, "Hour"], [DAY_S, "Day"], [7 * DAY_S, "Week"], [30 * DAY_S, "Month"]]);
const TICK_STEPS_S = [0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, HOUR_S, 3 * HOUR_S, 6 * HOUR_S, 12 * HOUR_S, DAY_S, 2 * DAY_S, 7 * DAY_S, 14 * DAY_S, 30 * DAY_S, 91 * DAY_S, 365 * DAY_S];
const LANES = { decided: [0.54, 1], clusters: [0.28, 0.49], labels: [0.02, 0.23] };
const CHART_HEIGHT = 132;
const TICK_SPACING_PIXELS = 68;
const CHARACTER_PIXELS = 7; // An upper bound for most text in a lane.
const PRECISE_SPAN_S = 10; // The times of a shorter span have tenths of a second.

const dateFormats = new Map(); // Creating one takes longer than drawing a frame's ticks.
const getUtcOffset = ({ offsets }, time) => (offsets.findLast(([offsetStart]) => offsetStart <= time) ?? offsets[0])[1];
function formatWallTime(timeline, time, options) {
  const key = JSON.stringify(options);
  if (!dateFormats.has(key)) dateFormats.set(key, new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", ...options }));
  return dateFormats.get(key).format(Math.round(1000 * (time + getUtcOffset(timeline, time))));
}

export function formatSpan(timeline, start, end) {
  const formatSeconds = (time) => `${Number(time.toFixed(end - start < PRECISE_SPAN_S ? 1 : 0))} s`;
  if (!timeline.dated) return `${formatSeconds(start)} to ${formatSeconds(end)}`;
  const [day, time] = [{ day: "numeric", month: "short" }, { hour: "2-digit", minute: "2-digit", second: "2-digit" }];
  const isSameDay = formatWallTime(timeline, start, day) === formatWallTime(timeline, end, day);
  return `${formatWallTime(timeline, start, { ...day, ...time })} to ${formatWallTime(timeline, end, isSameDay ? time : { ...day, ...time })}`;
}

function createTimeAxis(timeline, start, end, margin) {
  return (width) => {
    const pixelsPerSecond = (width - margin) / (end - start);
    const steps = timeline.dated ? TICK_STEPS_S : [0.1, 1, 10, 100, 1e3, 1e4, 1e5, 1e6].flatMap((power) => [power, 2 * power, 5 * power]);
    const step = steps.find((candidate) => candidate * pixelsPerSecond > TICK_SPACING_PIXELS) ?? end - start;
    const timeOptions = { hour: "2-digit", minute: "2-digit", ...(step < 60 && { second: "2-digit" }), ...(step < 1 && { fractionalSecondDigits: 1 }) };
    const ticks = [];
    for (let index = Math.ceil((start + getUtcOffset(timeline, start)) / step); ; index++) {
      const wallTime = index * step + 0; // Adding 0 turns -0 into 0.
      const time = wallTime - getUtcOffset(timeline, wallTime - getUtcOffset(timeline, start));
      if (time > end) return { from: start, to: end, ticks };
      const text = timeline.dated ? formatWallTime(timeline, time, getTimeOfDay(wallTime) ? timeOptions : { day: "numeric", month: "short" }) : `${time.toLocaleString("en")} s`;
      const isClipped = (end - time) * pixelsPerSecond + 16 < (text.length * CHARACTER_PIXELS) / 2;
      if (timeline.dated || time >= Math.min(0, timeline.first)) ticks.push([time, isClipped ? "" : text]);
    }
  };
}

/** Stack the contexts of each bin by share, from y(0) to y(1). Identical adjacent bins merge into one rectangle. */
export function createStackedBars(palette, { start, end, shares }, x, y) {
  const bins = shares[0]?.[1].length ?? 0;
  const binEdges = Array.from({ length: bins + 1 }, (_, bin) => x(start + (bin * (end - start)) / bins));
  const getPercentY = (percent) => y(Math.min(percent, 100) / 100);
  const stackedPercents = Array(bins).fill(0);
  return shares.map(([name, percents]) => {
    const rectangles = [];
    percents.forEach((percent, bin) => {
      if (!percent || binEdges[bin] === binEdges[bin + 1]) return; // The latter is outside the axis.
      const [box, previous] = [[binEdges[bin], getPercentY(stackedPercents[bin] + percent), binEdges[bin + 1], getPercentY(stackedPercents[bin])], rectangles.at(-1)];
      if (previous?.[2] === box[0] && previous[1] === box[1] && previous[3] === box[3]) previous[2] = box[2];
      else rectangles.push(box);
      stackedPercents[bin] += percent;
    });
    return addTooltip(populateNode(createRectangles(rectangles, palette.getColour(name)), { "shape-rendering": "crispEdges" }), name);
  });
}

const createCentredText = ([x1, y1, x2, y2], text, className) => (x2 - x1 < CHARACTER_PIXELS * (text.length + 1) ? null
  : createSvg("text", { x: (x1 + x2) / 2, y: (y1 + y2) / 2 + 4, "text-anchor": "middle", class: className }, text));

/** Create the chart of `view` ({start, end, margin}). Its `getTimeAt(clientX)` and `getLaneAt(clientY)` locate a pointer. */
export function createTimelineChart(palette, timeline, clusters, highlightedSpans = [], view = timeline) {
  const { start, end, margin = 58 } = view;
  const getMidpoint = ([low, high]) => (low + high) / 2;
  const yAxis = { from: 0, to: 1, hideGrid: true, margin, ticks: Object.entries(LANES).map(([name, lane]) => [getMidpoint(lane), name]) };
  const chart = createChart("Timeline of decisions", CHART_HEIGHT, createTimeAxis(timeline, start, end, margin), yAxis, (x, y) => {
    const getRectangles = (spans, [low, high]) =>
      spans.filter(([spanStart, spanEnd]) => spanEnd >= start && spanStart <= end).map(([spanStart, spanEnd]) => [x(spanStart), y(high), x(spanEnd), y(low)]);
    chart.getTimeAt = (clientX) => {
      const fraction = (clientX - chart.getBoundingClientRect().left - x(start)) / (x(end) - x(start));
      return start + Math.min(Math.max(fraction, 0), 1) * (end - start);
    };
    chart.getLaneAt = (clientY) => Object.keys(LANES).find((name) => clientY - chart.getBoundingClientRect().top <= y(LANES[name][0]) + 2) ?? "axis";
    const [low, high] = LANES.decided;
    return [
      populateNode(createRectangles(Object.values(LANES).flatMap((lane) => getRectangles([[start, end]], lane)), "none"), { class: "lane-track" }),
      createSvg("rect", { x: x(start), y: y(0), width: x(end) - x(start), height: CHART_HEIGHT - y(0), fill: "transparent", class: "axis" }),
      createStackedBars(palette, timeline, x, (share) => y(low + (high - low) * share)),
      clusters.map((cluster) => {
        const [visits, isUnlabelled] = [getRectangles(cluster.visits, LANES.clusters), cluster.context === UNKNOWN];
        return addTooltip(createSvg("g", {}, createRectangles(visits, palette.getClusterColour(cluster), isUnlabelled ? 1 : 0.55),
          isUnlabelled ? visits.map((box) => createCentredText(box, `${cluster.id}`, "inside")).filter(Boolean) : []),
        getClusterTitle(cluster));
      }),
      [...Map.groupBy(timeline.labels, ([, , name]) => name)].map(([name, labels]) => {
        const [boxes, colour] = [getRectangles(labels, LANES.labels), palette.getColour(name)];
        return addTooltip(createSvg("g", { class: "labels" }, populateNode(createRectangles(boxes, colour, 0.35), { stroke: colour, "stroke-width": 1.5 }),
          boxes.map((box) => createCentredText(box, name, "label-name")).filter(Boolean)), name);
      }),
      populateNode(createRectangles(getRectangles(highlightedSpans, [0, 1]), "none"), { class: "selection" }),
    ];
  });
  return chart;
}

/** Create the key to the timeline's colours, in the palette's order so that it stays still while panning. */
export function createTimelineLegend(palette, { shares, labels }, clusters) {
  const names = new Set([...shares.map(([name]) => name), ...labels.map(([, , name]) => name), ...clusters.map(({ context }) => context)]);
  return createHtml("div", { class: "legend", role: "group", "aria-label": "Legend" },
    [...new Set([...palette.contexts, ...[...names].sort()])].filter((name) => names.has(name)).map((name) => createLegendKey(palette.getColour(name), name)));
}

export function createSpanButtons(spans, onSelect) {
  const buttons = spans.map((span, index) => createButton(SPAN_TITLES.get(span) ?? "All", () => {
    buttons.forEach((other, otherIndex) => other.setAttribute("aria-pressed", otherIndex === index));
    onSelect(span, index);
  }, { "aria-pressed": index === 0 }));
  return buttons;
}

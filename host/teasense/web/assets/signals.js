// View of the latest readings: one lane per channel or binary sensor.
import { createRectangles } from "charts";
import { addTooltip, createHtml, createNote, createSvg } from "dom";
import { clamp, formatDuration } from "format";

/** Format with `digitCount` significant digits, or with all those before the decimal point. */
export const formatValue = (value, digitCount = Math.abs(value) < 1 ? 3 : 5) =>
  value.toLocaleString("en", { maximumSignificantDigits: digitCount, maximumFractionDigits: 0, roundingPriority: "morePrecision" });
export const createLane = (label, width, height, ...marks) =>
  createSvg("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", role: "img", "aria-label": label }, marks);

/** Return the largest step between bins that is not drawn as a gap: a few of the channel's periods. */
export const getGapBinCount = ({ start, end, bins }, channel) => Math.max(2, (3.5 * bins) / (end - start) / channel.rate_hz);

/** Create a mark over `span`, for a container of class "span-marks" that covers `range`. */
export function createSpanMark([spanStart, spanEnd], { start, end }, className) {
  if (spanEnd < start || spanStart > end) return null;
  const [left, right] = [spanStart, spanEnd].map((time) => 100 * clamp((time - start) / (end - start), -0.01, 1.01));
  const mark = createHtml("div", { class: className });
  Object.assign(mark.style, { left: `${left}%`, width: `${right - left}%` });
  return mark;
}

/** Create a tinted mark for each of `labels` ([start, end, context]) within `range`. */
export const createLabelMarks = (palette, labels, range) => labels.flatMap((label) => {
  const mark = createSpanMark(label, range, "label");
  mark?.style.setProperty("--colour", palette.getColour(label[2]));
  return mark ?? [];
});

/** Create the view of the latest readings, with their labels drawn over them if there is a `palette`. */
export function createSignalsView(signals, palette = null) {
  if (!signals) return createNote("No readings are in the history.");
  const addLabels = (lane) => createHtml("section", { class: "lane-plot" }, lane, palette && createHtml("div", { class: "span-marks" }, createLabelMarks(palette, signals.labels, signals)));
  return signals.events ? createEventLanes(signals, addLabels) : createSignalLanes(signals, addLabels);
}

/** Create a channel's lane: a band from each bin's minimum to its maximum, broken at gaps. Its x unit is the bin. */
function createBandLane(signals, channel) {
  const { bins, levels } = signals;
  const margin = levels / 8;
  const gapBins = getGapBinCount(signals, channel);
  const formatPoint = (index, side) => `${channel.bins[index] + 0.5} ${margin + levels - channel[side][index]}`;
  const runs = [];
  channel.bins.forEach((bin, index) => (index && !(bin - channel.bins[index - 1] > gapBins) ? runs.at(-1).push(index) : runs.push([index])));
  const d = runs.map((run) => `M${[...run.map((index) => formatPoint(index, "highs")), ...run.reverse().map((index) => formatPoint(index, "lows"))].join("L")}z`);
  return createLane(`Signal ${channel.name}`, bins, levels + 2 * margin,
    createSvg("path", { d: d.join(""), fill: "var(--accent)", "fill-opacity": 0.5, stroke: "var(--accent)", "stroke-linecap": "round" }));
}

function createSignalLanes(signals, addLabels) {
  return [
    createHtml("div", { class: "lanes" }, signals.channels.map((channel) => [
      createHtml("div", {}, createHtml("strong", {}, channel.name), createHtml("br"), `${formatValue(channel.latest)} ${channel.unit}`),
      addLabels(addTooltip(createBandLane(signals, channel), `From ${formatValue(channel.least)} to ${formatValue(channel.most)} ${channel.unit}`))])),
    createNote(`The last ${formatDuration(signals.end - signals.start)}, each channel stretched to its own range.`),
  ];
}

function createEventLanes({ start, end, sensors, events }, addLabels) {
  const eventsBySensor = sensors.map(() => []);
  for (const [time, sensor, on] of events) eventsBySensor[sensor].push([Math.max(time - start, 0), on]);
  const width = end - start;
  const createMarks = (sensorEvents) => [
    createRectangles(sensorEvents.flatMap(([time, on], index) => (on ? [[time, 0, sensorEvents[index + 1]?.[0] ?? width, 1]] : [])), "var(--accent)", 0.35),
    createSvg("path", { d: sensorEvents.map(([time, on]) => `M${time} ${on ? 0 : 0.5}V1`).join(""), stroke: "var(--accent)", "stroke-width": 1.5 }),
  ];
  const order = [...sensors.keys()].sort((a, b) => !eventsBySensor[a].length - !eventsBySensor[b].length || sensors[a].room.localeCompare(sensors[b].room));
  const formatEvent = ([time, sensor, on]) => `${sensors[sensor].name} ${on ? "on" : "off"}, ${formatDuration(end - time)} ago`;
  return [
    createHtml("div", { class: "lanes events" }, order.map((index) => [
      createHtml("div", { title: sensors[index].name }, createHtml("strong", {}, sensors[index].name), sensors[index].room && sensors[index].room !== sensors[index].name ? ` ${sensors[index].room}` : ""),
      addLabels(createLane(`Events of ${sensors[index].name}`, width, 1, createMarks(eventsBySensor[index])))])),
    createNote(`The last ${formatDuration(width)}. ${events.length ? `Latest: ${events.slice(-3).reverse().map(formatEvent).join("; ")}.` : ""}`),
  ];
}

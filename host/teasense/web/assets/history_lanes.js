// The signals of any span, one lane per channel. A lane is drawn once per load, and panning only moves it.
import { createRectangles } from "charts";
import { createHtml, createNote, createSvg } from "dom";
import { createLane, formatValue, getGapBinCount } from "signals";

const LANE_HEIGHT = 52;
const LANE_PADDING = 4;
const LINE_WIDTH = 1.3;
const MAX_STRETCH = 100; // Past this width, in visible spans, the lanes are hidden until finer data has loaded.

/** Draw one column per bin. On a canvas this is many times faster than rasterising the outline of a noisy signal. */
function createBandCanvas(signals, channel, colour) {
  const scale = Math.min(Math.ceil(devicePixelRatio), 2);
  const canvas = createHtml("canvas", { width: scale * signals.bins, height: scale * LANE_HEIGHT, role: "img", "aria-label": `Signal ${channel.name}` });
  const context = Object.assign(canvas.getContext("2d"), { fillStyle: colour, strokeStyle: colour, lineWidth: LINE_WIDTH });
  context.scale(scale, scale);
  const getY = (level) => LANE_HEIGHT - LANE_PADDING - (level * (LANE_HEIGHT - 2 * LANE_PADDING)) / signals.levels;
  const { bins, lows, highs } = channel;
  const gapBinCount = getGapBinCount(signals, channel);
  bins.forEach((bin, index) => {
    const step = bin - bins[index - 1];
    // A column reaches the adjacent one, so that a steep slope has no holes.
    const [low, high] = step === 1 ? [Math.min(lows[index], highs[index - 1]), Math.max(highs[index], lows[index - 1])] : [lows[index], highs[index]];
    context.fillRect(bin, getY(high) - LINE_WIDTH / 2, 1, getY(low) - getY(high) + LINE_WIDTH);
    if (!(step > 1 && step <= gapBinCount)) return;
    context.beginPath();
    context.moveTo(bin - step + 0.5, getY((lows[index - 1] + highs[index - 1]) / 2));
    context.lineTo(bin + 0.5, getY((low + high) / 2));
    context.stroke();
  });
  return canvas;
}

const createStateLane = ({ bins }, channel) => createLane(`Events of ${channel.name}`, bins, 1,
  createRectangles(channel.on.map(([first, stop]) => [first, 0.1, stop, 0.9]), "var(--accent)", 0.35),
  createSvg("path", { d: channel.bins.map((bin) => `M${bin + 0.5} 0.1V0.9`).join(""), stroke: "var(--accent)" }));

/** Create the lanes for a result of the `signals` operation. Their `setRange({start, end})` pans and zooms. */
export function createHistoryLanes(signals) {
  const colour = getComputedStyle(document.documentElement).getPropertyValue("--accent");
  const createRow = (channel) => {
    const range = !channel.on && channel.bins.length ? `${formatValue(channel.least, 2)} to ${formatValue(channel.most, 2)} ${channel.unit}` : "";
    return createHtml("div", { class: `history-lane${channel.on ? " binary" : ""}` },
      createHtml("div", { title: `${channel.name} ${range}` }, createHtml("strong", {}, channel.name), range && createHtml("span", {}, range)),
      createHtml("figure", {}, channel.on ? createStateLane(signals, channel) : createBandCanvas(signals, channel, colour)));
  };
  const rooms = [...Map.groupBy(signals.channels, ({ room }) => room ?? "")].sort(([a], [b]) => a.localeCompare(b));
  const node = createHtml("div", {}, rooms.length ? rooms.map(([room, members]) => [room && room !== members[0].name ? createHtml("h3", {}, room) : null, members.map(createRow)])
    : createNote("The history has no readings in this span."));
  const plots = node.querySelectorAll("figure > *");
  node.setRange = ({ start, end }) => {
    const [left, width] = [signals.start - start, signals.end - signals.start].map((seconds) => seconds / (end - start));
    for (const { style } of plots) Object.assign(style, { left: `${100 * left}%`, width: width > MAX_STRETCH ? "0" : `${100 * width}%` });
  };
  return node;
}

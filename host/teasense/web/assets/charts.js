// SVG charts: axes, scales and marks.
import { createHtml, createSvg } from "dom";
import { DAY_S, HOUR_S, clamp } from "format";

const MARGIN = { left: 50, right: 16, top: 8, bottom: 22 };

/**
 * Create a chart as wide as its container. An axis is {from, to, ticks: [[value, text]], log, hideGrid, margin},
 * or a function from the width in pixels to one. `createMarks(x, y)` receives the two scales and returns SVG nodes.
 */
export function createChart(label, height, horizontalAxis, verticalAxis, createMarks) {
  const container = createHtml("div", { class: "chart" });
  let drawnWidth = 0;
  container.draw = () => {
    const width = container.clientWidth;
    if (!width || width === drawnWidth) return;
    drawnWidth = width;
    const [xAxis, yAxis] = [horizontalAxis, verticalAxis].map((axis) => (typeof axis === "function" ? axis(width) : axis));
    const [left, right, top, bottom] = [yAxis.margin ?? MARGIN.left, width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
    const [x, y] = [createScale(xAxis, left, right), createScale(yAxis, bottom, top)];
    container.replaceChildren(createSvg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
      xAxis.ticks.map(([value, text]) => [
        xAxis.hideGrid ? null : createSvg("line", { x1: x(value), x2: x(value), y1: top, y2: bottom }),
        createSvg("text", { x: x(value), y: height - 6, "text-anchor": "middle" }, text)]),
      yAxis.ticks.map(([value, text]) => [
        yAxis.hideGrid ? null : createSvg("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
        createSvg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, text)]),
      createMarks(x, y)));
  };
  return container;
}

/** Create a chart with the time of day on the x axis and one row for each of `dayLabels`. */
export function createDayChart(label, dayLabels, createMarks, margin) {
  const rowHeight = dayLabels.length > 62 ? 5 : 16;
  const ticks = dayLabels.map((text, row) => [row + 0.5, text]).filter((_, row) => rowHeight > 5 || row % 7 === 0);
  return createChart(label, 30 + rowHeight * dayLabels.length, createHourAxis, { from: dayLabels.length, to: 0, ticks, hideGrid: true, margin }, createMarks);
}

export function createHourAxis(width) {
  const step = width < 600 ? 6 : 2;
  return { from: 0, to: DAY_S, ticks: Array.from({ length: 24 / step + 1 }, (_, index) => [index * step * HOUR_S, `${index * step}:00`]) };
}

function createScale({ from, to, log }, startPixel, endPixel) {
  const transform = log ? Math.log : Number;
  const [min, max] = [Math.min(from, to), Math.max(from, to)];
  return (value) => {
    const fraction = (transform(clamp(value, min, max)) - transform(from)) / (transform(to) - transform(from));
    return Math.round(10 * (startPixel + fraction * (endPixel - startPixel))) / 10;
  };
}

/** Create one path for all rectangles [x1, y1, x2, y2], so that a year of data renders quickly. A minimum width keeps each visible. */
export function createRectangles(rectangles, colour, opacity = 1) {
  const d = rectangles.map(([x1, y1, x2, y2]) => `M${x1} ${y1}H${Math.max(x2, x1 + 0.6)}V${y2}H${x1}z`).join("");
  return createSvg("path", { d, fill: colour, "fill-opacity": opacity });
}

export const createDots = (points, colour, diameter, opacity = 0.75) =>
  createSvg("path", { d: points.map(([x, y]) => `M${x} ${y}h0`).join(""), stroke: colour, "stroke-width": diameter, "stroke-linecap": "round", opacity });

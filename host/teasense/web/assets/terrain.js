// Views of the model: maps as 3D histograms, phase space, clusters and transitions.
import { createChart, createDots } from "charts";
import { addTooltip, createHtml, createNote, createPanel, createSvg, createSwatch, replaceContent } from "dom";
import { clamp, formatCount, formatDuration, formatPercent } from "format";
import { UNKNOWN, getClusterTitle } from "palette";

const MAP = { width: 320, depth: 158, maxElevation: 52, margin: 24, badgeRadius: 10 };
const GRAPH = { width: 170, rowHeight: 24, minHeight: 240, maxRowHeight: 56, nodeRadius: 7, maxNodes: 12, minShare: 0.05 };
const formatPolyline = (points) => `M${points.map((point) => point.map((value) => value.toFixed(1)).join(" ")).join("L")}`;

function createTrailMarks(points) {
  if (!points.length) return [];
  const steps = points.slice(1).map((point, index) => createSvg("path", { d: formatPolyline([points[index], point]), class: "trail", opacity: (index + 2) / points.length }));
  return [steps, createSvg("circle", { cx: points.at(-1)[0], cy: points.at(-1)[1], r: 5, class: "winner" })];
}

/** A unit's height is its squared log win count: on a linear scale, one long context would flatten all others. */
function createMapFigure(palette, map, clusters) {
  const { rows, columns, wins } = map;
  const [cellWidth, cellDepth] = [MAP.width / (rows + columns), MAP.depth / (rows + columns)];
  const maxLogWins = Math.log(wins.reduce((a, b) => Math.max(a, b), 1) + 1);
  const getUnitHeight = (unit) => MAP.maxElevation * (Math.log(wins[unit] + 1) / maxLogWins) ** 2;
  const projectPoint = (row, column, elevation = 0) => [(rows + column - row) * cellWidth, MAP.margin + MAP.maxElevation + (row + column) * cellDepth - elevation];
  const getCell = (unit) => [Math.floor(unit / columns), unit % columns];
  const projectUnitTop = (unit) => projectPoint(getCell(unit)[0] + 0.5, getCell(unit)[1] + 0.5, getUnitHeight(unit));
  const getClusterIndex = (unit) => map.clusters?.[unit] ?? -1;

  const createUnitBar = (unit) => {
    const [[row, col], elevation, clusterIndex] = [getCell(unit), getUnitHeight(unit), getClusterIndex(unit)];
    const [back, right, front, left] = [[0.06, 0.06], [0.06, 0.94], [0.94, 0.94], [0.94, 0.06]]
      .map(([rowOffset, columnOffset]) => (lift) => projectPoint(row + rowOffset, col + columnOffset, lift));
    const cluster = clusters[clusterIndex]; // It decides the colour, because a click names it.
    const createSide = (corner, opacity) => createSvg("path", { d: formatPolyline([corner(elevation), front(elevation), front(0), corner(0)]), opacity });
    return addTooltip(createSvg("g", cluster ? { "data-cluster": cluster.id } : {},
      createSvg("path", { d: formatPolyline([back(elevation), right(elevation), right(0), front(0), left(0), left(elevation)]),
        fill: cluster ? palette.getClusterColour(cluster) : palette.getColour(map.contexts[unit]) }),
      elevation ? [createSide(left, 0.14), createSide(right, 0.3)] : []),
    `${cluster ? getClusterTitle(cluster) : map.contexts[unit]}: ${formatCount(wins[unit], "moment")}`);
  };
  const visibleUnits = [...wins.keys()].filter((unit) => wins[unit] || map.contexts[unit] !== UNKNOWN)
    .sort((a, b) => getCell(a)[0] + getCell(a)[1] - getCell(b)[0] - getCell(b)[1]);
  const badgePositions = [];
  const badges = clusters.map((cluster, clusterIndex) => {
    const units = visibleUnits.filter((unit) => cluster.context === UNKNOWN && getClusterIndex(unit) === clusterIndex).sort((a, b) => wins[b] - wins[a]);
    const position = units.map(projectUnitTop).map(([x, y]) => [x, y - MAP.badgeRadius - 2])
      .find(([x, y]) => badgePositions.every(([otherX, otherY]) => Math.hypot(x - otherX, y - otherY) > 2 * MAP.badgeRadius + 1));
    if (!position) return null;
    badgePositions.push(position);
    return addTooltip(createSvg("g", { class: "badge", "data-cluster": cluster.id, transform: `translate(${position})` },
      createSvg("circle", { r: MAP.badgeRadius, stroke: palette.getClusterColour(cluster) }), createSvg("text", { y: 4, "text-anchor": "middle" }, cluster.id)), getClusterTitle(cluster));
  });
  const formatGridLines = (cellCount, getEndpoints) => Array.from({ length: cellCount - 1 }, (_, index) => formatPolyline(getEndpoints(index + 1))).join("");
  const floor = `${formatPolyline([projectPoint(0, 0), projectPoint(0, columns), projectPoint(rows, columns), projectPoint(rows, 0)])}z` +
    formatGridLines(rows, (row) => [projectPoint(row, 0), projectPoint(row, columns)]) + formatGridLines(columns, (col) => [projectPoint(0, col), projectPoint(rows, col)]);
  const trail = createSvg("g");
  const node = createHtml("figure", {},
    createSvg("svg", { viewBox: `0 0 ${MAP.width} ${MAP.margin + MAP.maxElevation + MAP.depth + 2}`, role: "img", "aria-label": `Map ${map.name}` },
      createSvg("path", { d: floor, class: "floor" }), visibleUnits.map(createUnitBar), trail, badges),
    createHtml("figcaption", {}, map.name));
  return Object.assign(node, { drawTrail: (winners) => replaceContent(trail, createTrailMarks(winners.map(projectUnitTop))) });
}

/** Create the view. Its `drawTrail(trail)` updates the latest winners without redrawing the maps. */
export function createMapsView(palette, { maps, clusters }) {
  const figures = maps.map((map) => createMapFigure(palette, map, clusters));
  const node = createHtml("div", {}, createHtml("div", { class: "maps" }, figures), createNote(maps.length
    ? "Each map puts similar moments close together. A taller column occurred more often, the dot is the latest moment, and a number marks a cluster with no name."
    : "The maps are made when the first readings come."));
  return Object.assign(node, { drawTrail: (trail) => figures.forEach((figure, index) => figure.drawTrail(trail?.winners[index] ?? [])) });
}

/** Create the phase space panel. Its `drawPlot` preserves the selected cues by name. */
export function createPhasePanel(widthClass) {
  const selects = ["Cue across", "Cue up"].map((label) => createHtml("select", { "aria-label": label }));
  const plot = createHtml("div");
  const node = createPanel("Phase space", widthClass, [createHtml("div", { class: "row" }, selects), plot, createNote("Each dot is a moment, plotted by two of its cues.")]);
  let plotArguments = [];

  node.drawPlot = (palette, terrain, trail) => {
    plotArguments = [palette, terrain, trail];
    const { phase, clusters, contexts } = terrain;
    selects.forEach((select) => (select.hidden = !phase));
    if (!phase) return replaceContent(plot, createNote("No cues are in the history."));
    selects.forEach((select, index) => {
      if ([...select.options].map((option) => option.value).join("\n") === phase.cues.join("\n")) return;
      const selectedCue = phase.cues.includes(select.value) ? select.value : null;
      replaceContent(select, phase.cues.map((cue) => createHtml("option", { value: cue }, cue)));
      select.value = selectedCue ?? phase.cues[phase.telling[index]];
    });
    const cues = selects.map((select) => select.selectedIndex);
    const axes = cues.map((cue) => {
      const values = [...phase.values[cue], ...(trail?.values[cue] ?? [])];
      const [low, high] = [Math.min(...values), Math.max(...values)];
      const padding = Math.max(high - low, phase.levels / 10) / 16;
      return { from: low - padding, to: high + padding, margin: 34, ticks: low < high ? [[low, "low"], [high, "high"]] : [] };
    });
    const getRowColour = (row) => {
      const [context, clusterIndex] = [contexts[phase.contexts[row] - 1], phase.clusters[row]];
      return context === undefined && clusterIndex >= 0 ? palette.getClusterColour(clusters[clusterIndex]) : palette.getColour(context);
    };
    replaceContent(plot, createChart(`${selects[0].value} against ${selects[1].value}`, 260, ...axes, (x, y) => {
      const getPoints = (values) => values[cues[0]].map((value, row) => [x(value), y(values[cues[1]][row])]);
      const groups = Map.groupBy(getPoints(phase.values), (_, row) => getRowColour(row));
      return [[...groups].map(([colour, group]) => createDots(group, colour, 6, 0.7)), createTrailMarks(trail ? getPoints(trail.values) : [])];
    }));
  };
  selects.forEach((select) => (select.onchange = () => node.drawPlot(...plotArguments)));
  return node;
}

/** Create the list, unlabelled clusters first. `createControl(cluster)` returns a row's button. */
export function createClusterList(palette, clusters, createControl = () => null) {
  if (!clusters.length) return createNote("None yet. A cluster forms once the readings have stayed alike for a while.");
  return createHtml("ul", { class: "list scrollable" }, clusters.toSorted((a, b) => (a.context !== UNKNOWN) - (b.context !== UNKNOWN)).map((cluster) =>
    createHtml("li", { "data-cluster": cluster.id },
      createHtml("div", {}, createSwatch(palette.getClusterColour(cluster)), createHtml("strong", {}, getClusterTitle(cluster)),
        createHtml("span", { class: "note" }, `${formatDuration(cluster.seconds)}: ${cluster.traits}`)),
      createControl(cluster))));
}

/** Create an arc diagram. Each name has a row of its own, so that none can overlap another or an arrow. */
export function createTransitionGraph(palette, transitions, currentContext = null) {
  const transitionCounts = new Map();
  for (const transition of transitions) {
    for (const name of [transition.from, transition.to]) transitionCounts.set(name, (transitionCounts.get(name) ?? 0) + transition.count + transition.prior);
  }
  if (!transitionCounts.size) return createNote("No change from one context to another has been seen yet.");
  const busiest = [...transitionCounts.keys()].sort((a, b) => transitionCounts.get(b) - transitionCounts.get(a)).slice(0, GRAPH.maxNodes);
  const names = [...palette.contexts, UNKNOWN].filter((name) => busiest.includes(name));
  const rowHeight = clamp(GRAPH.minHeight / names.length, GRAPH.rowHeight, GRAPH.maxRowHeight);
  const getY = (name) => (names.indexOf(name) + 0.5) * rowHeight;
  const [nodeX, arrowX] = [GRAPH.nodeRadius + 3, 2 * GRAPH.nodeRadius + 7];

  // An arrow leaves below its node and arrives above one, so the two directions of a pair do not coincide.
  const createArrow = ({ from, to, share }) => {
    const [startY, endY, size] = [getY(from) + 4, getY(to) - 4, 6 + 4 * share];
    const controlX = arrowX + 45 + (GRAPH.width - 30) * Math.abs(endY - startY) / (rowHeight * names.length);
    return addTooltip(createSvg("g", { opacity: 0.35 + 0.65 * share },
      createSvg("path", { d: `M${arrowX} ${startY}C${controlX} ${startY} ${controlX} ${endY} ${arrowX + size} ${endY}`, fill: "none", stroke: palette.getColour(from), "stroke-width": 1 + 2.5 * share }),
      createSvg("path", { d: formatPolyline([[arrowX, endY], [arrowX + size + 1, endY - size / 2], [arrowX + size + 1, endY + size / 2]]), fill: palette.getColour(from) })),
    `${from} → ${to}: ${formatPercent(share)} of its changes`);
  };
  const createNode = (name) => createSvg("circle", {
    cx: nodeX, cy: getY(name), r: GRAPH.nodeRadius, fill: palette.getColour(name), stroke: name === currentContext ? "var(--foreground)" : "none", "stroke-width": 2.5 });
  const visibleTransitions = transitions.filter(({ from, to, share }) => names.includes(from) && names.includes(to) && share >= GRAPH.minShare);
  const description = visibleTransitions.map(({ from, to, share }) => `${from} to ${to} ${formatPercent(share)}`).join(", ");
  return [createHtml("div", { class: "graph", role: "img", "aria-label": `Transitions: ${description}` },
    createHtml("div", {}, names.map((name) => createHtml("span", { title: name }, name))),
    createSvg("svg", { width: GRAPH.width, height: rowHeight * names.length }, visibleTransitions.map(createArrow), names.map(createNode))),
  createNote(`What follows what. A thicker arrow is a likelier change.${transitionCounts.size > names.length ? ` These are the ${names.length} busiest contexts.` : ""}`)];
}

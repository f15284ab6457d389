// A strip with the decisions of a whole recording. It marks the visible span, and dragging on it pans.
import { createHtml, createSvg, replaceContent } from "dom";
import { createStackedBars } from "timeline";
import { createBinRequest } from "viewport";

const BIN_COUNT = 400;

/** Create the strip. Its `update(palette, revision)` loads and draws it, and `drawRange()` moves the marker. */
export function createOverview(client, viewport, onError) {
  const [bars, marker] = [createSvg("svg", { viewBox: "0 0 1000 100", preserveAspectRatio: "none" }), createHtml("div", { class: "marker" })];
  const node = createHtml("div", { class: "overview", role: "img", "aria-label": "Overview of the recording", hidden: "" }, bars, marker);
  const getFraction = (time) => (time - viewport.bounds.start) / viewport.maxSpanS;
  let [loadedKey, grabOffsetS] = [null, 0];

  function getTimeAt({ clientX }) {
    const { left, width } = node.getBoundingClientRect();
    return viewport.bounds.start + ((clientX - left) / width) * viewport.maxSpanS;
  }
  const panTo = (event) => viewport.setRange(viewport.spanS, getTimeAt(event) + grabOffsetS);
  node.onpointerdown = (event) => {
    const [time, { start, end }] = [getTimeAt(event), viewport.range];
    grabOffsetS = start <= time && time <= end ? end - time : viewport.spanS / 2;
    node.setPointerCapture(event.pointerId);
    panTo(event);
  };
  node.onpointermove = (event) => node.hasPointerCapture(event.pointerId) && panTo(event);

  node.drawRange = () => {
    node.hidden = !viewport.bounds;
    if (viewport.bounds) Object.assign(marker.style, { left: `${100 * getFraction(viewport.range.start)}%`, width: `${(100 * viewport.spanS) / viewport.maxSpanS}%` });
  };
  node.update = async (palette, revision) => {
    const { bounds, recording, maxSpanS } = viewport;
    const key = JSON.stringify([revision, recording]);
    if (!bounds || key === loadedKey) return;
    loadedKey = key;
    try {
      const timeline = await client.callOperation("timeline", { ...createBinRequest(maxSpanS, BIN_COUNT), end: bounds.end, recording });
      if (key === loadedKey) replaceContent(bars, createStackedBars(palette, timeline, (time) => 1000 * getFraction(time), (share) => 100 - 100 * share));
    } catch (error) {
      loadedKey = null;
      onError(error);
    }
  };
  return node;
}

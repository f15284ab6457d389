// Pointer, wheel and keyboard input of the viewer: selecting, panning and zooming.

import { clamp } from "format";

const KEY_STEP_COUNT = 120; // Arrow key presses that traverse the visible span.
const MIN_DRAG_PIXELS = 4; // A shorter drag is a click.
const WHEEL_PIXELS_PER_OCTAVE = 240;
const WHEEL_UNIT_PIXELS = [1, 32, 400]; // by WheelEvent.deltaMode: pixel, line, page
const PINCH_WHEEL_GAIN = 4; // A touchpad reports a pinch as small wheel events with Ctrl.
const MAX_WHEEL_PIXELS = 240;

/**
 * Handle input in `element`. `view` implements `getPlotBox()` ({left, width} in client pixels), `getLaneAt(event)`,
 * `isPanMode()`, `showSelection(span or null)`, `selectSpan(span)` and `selectTime(time, lane)`.
 */
export function bindGestures(element, viewport, view) {
  const pointers = new Map(); // clientX by pointer id
  let [anchor, cursor, drag] = [null, null, null];
  const getFraction = (clientX) => (clientX - view.getPlotBox().left) / view.getPlotBox().width;
  /** Return the time at a pixel, with no digits that the pixel cannot resolve. */
  function getTimeAt(clientX) {
    const time = viewport.range.start + clamp(getFraction(clientX), 0, 1) * viewport.spanS;
    return Number(time.toFixed(Math.max(0, Math.ceil(Math.log10(view.getPlotBox().width / viewport.spanS)))));
  }
  const getSelectedSpan = () => [Math.min(anchor, cursor), Math.max(anchor, cursor)];

  function moveCursor(time, extendSelection) {
    cursor = Math.min(Math.max(time, viewport.bounds?.start ?? -Infinity), viewport.timeline.now);
    if (!extendSelection || anchor === null) anchor = cursor;
    view.showSelection(getSelectedSpan());
  }
  function clearSelection() {
    anchor = cursor = null;
    view.showSelection(null);
  }
  /** Report the selected span or, without one, the cursor's time in `lane`. */
  function commitSelection(lane) {
    const [start, end] = getSelectedSpan();
    clearSelection();
    if (lane) view.selectTime(start, lane);
    else if (start < end) view.selectSpan([start, end]);
  }

  element.addEventListener("pointerdown", (event) => {
    if (!viewport.timeline || event.button > 1 || getFraction(event.clientX) < -0.02) return;
    if (event.button === 1) event.preventDefault();
    const lane = view.getLaneAt(event);
    element.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event.clientX);
    const isPan = pointers.size > 1 || event.button === 1 || event.shiftKey || lane === "axis" || view.isPanMode();
    drag = { isPan, lane, startX: event.clientX, hasMoved: pointers.size > 1 };
    if (isPan) clearSelection();
    else moveCursor(getTimeAt(event.clientX), false);
  });
  element.addEventListener("pointermove", ({ pointerId, clientX }) => {
    if (!pointers.has(pointerId)) return;
    const [previousX, otherX] = [pointers.get(pointerId), pointers.entries().find(([id]) => id !== pointerId)?.[1]];
    pointers.set(pointerId, clientX);
    drag.hasMoved ||= Math.abs(clientX - drag.startX) >= MIN_DRAG_PIXELS;
    const getDistance = (x) => Math.max(Math.abs(x - otherX), 5 * MIN_DRAG_PIXELS);
    if (otherX !== undefined) viewport.zoomBy(getDistance(previousX) / getDistance(clientX), getFraction(otherX));
    else if (drag.isPan) viewport.panBy(getFraction(previousX) - getFraction(clientX));
    else if (anchor !== null) moveCursor(getTimeAt(clientX), true);
  });
  element.addEventListener("pointerup", ({ pointerId, clientX }) => {
    if (!pointers.delete(pointerId)) return;
    if (!drag.hasMoved) {
      moveCursor(getTimeAt(clientX), false);
      commitSelection(drag.lane);
    } else if (anchor !== null) commitSelection(null);
  });
  element.addEventListener("pointercancel", ({ pointerId }) => pointers.delete(pointerId) && clearSelection());

  element.addEventListener("wheel", (event) => {
    if (!viewport.timeline || getFraction(event.clientX) < 0) return; // Over the names, the page scrolls.
    const [deltaX, deltaY] = [event.deltaX, event.deltaY].map((delta) => delta * WHEEL_UNIT_PIXELS[event.deltaMode]);
    if (event.shiftKey || Math.abs(deltaX) > Math.abs(deltaY)) viewport.panBy((deltaX || deltaY) / view.getPlotBox().width);
    else if (!event.ctrlKey && deltaY > 0 && viewport.spanS >= viewport.maxSpanS) return;
    else {
      const pixels = Math.sign(deltaY) * Math.min(Math.abs(deltaY) * (event.ctrlKey ? PINCH_WHEEL_GAIN : 1), MAX_WHEEL_PIXELS);
      viewport.zoomBy(2 ** (pixels / WHEEL_PIXELS_PER_OCTAVE), Math.min(getFraction(event.clientX), 1));
    }
    event.preventDefault();
  }, { passive: false });

  function stepCursor(stepCount, extendSelection) {
    const { start, end } = viewport.range;
    if (cursor === null || (!extendSelection && (cursor < start || cursor > end))) anchor = cursor = viewport.end === null ? end : (start + end) / 2;
    const time = Number.isFinite(stepCount) ? cursor + (stepCount * viewport.spanS) / KEY_STEP_COUNT : stepCount < 0 ? start : end;
    moveCursor(time, extendSelection);
    if (cursor < start || cursor > end) viewport.panBy((cursor - (cursor < start ? start : end)) / viewport.spanS);
  }
  const zoomAtCursor = (factor) => viewport.zoomBy(factor, cursor === null ? undefined : (cursor - viewport.range.start) / viewport.spanS);
  const commitAtCursor = (lane) => cursor !== null && commitSelection(lane);
  const keyActions = new Map(Object.entries({
    "+": () => zoomAtCursor(0.5), "=": () => zoomAtCursor(0.5), "-": () => zoomAtCursor(2),
    ",": () => viewport.panBy(-0.25), ".": () => viewport.panBy(0.25),
    Enter: () => commitAtCursor(anchor === cursor ? "clusters" : null), " ": () => commitAtCursor("decided"), e: () => commitAtCursor("labels"),
    Escape: clearSelection,
  }));
  element.addEventListener("keydown", (event) => {
    if (!viewport.timeline || event.altKey || event.ctrlKey || event.metaKey) return;
    const stepCount = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity }[event.key];
    if (stepCount) stepCursor(stepCount, event.shiftKey);
    else if (keyActions.has(event.key)) keyActions.get(event.key)();
    else return;
    event.preventDefault();
  });
}

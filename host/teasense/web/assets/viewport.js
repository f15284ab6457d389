// The visible span of the history, and the data loaded for it. Loading has a margin, so panning need not wait.
import { DAY_S, clamp } from "format";

const MIN_SPAN_S = 1;
const MAX_LIVE_SPAN_S = 366 * DAY_S;
const MAX_BINS = 1000; // across the visible span
const MAX_AGE_MS = 30_000;
const POLL_TOLERANCE_MS = 1200; // Data that would expire before the next poll is reloaded in this one.
const RELOAD = { zoomRatio: 1.3, margin: 0.2 }; // The change of span, and the remaining fraction of it, that trigger a load.

/** Return a request for about `binCount` bins that cover `spanS`. Their width is a power of two, so no bin splits a decision. */
export function createBinRequest(spanS, binCount) {
  const binS = 2 ** Math.round(Math.log2(spanS / binCount));
  const bins = Math.ceil(spanS / binS) + 1;
  return { span_s: bins * binS, bins };
}

export class Viewport {
  spanS = 600;
  end = null; // null follows the present
  recording = null; // null is the latest
  bounds = null; // {start, end} of a finished recording, which the span cannot leave
  timeline = null;
  signals = null;
  #loaded = null;
  #isLoading = false;

  /** `getOptions()` returns {width, revision, hasSignals}. `onChange` runs when the span or the data changes. */
  constructor(client, getOptions, onChange, onError) {
    Object.assign(this, { client, getOptions, onChange, onError });
  }

  get range() {
    const end = this.end ?? this.timeline?.now ?? 0;
    return { start: end - this.spanS, end };
  }

  get maxSpanS() {
    return this.bounds ? Math.max(this.bounds.end - this.bounds.start, MIN_SPAN_S) : MAX_LIVE_SPAN_S;
  }

  setRange(spanS, end, recording = this.recording) {
    this.spanS = clamp(spanS, MIN_SPAN_S, this.maxSpanS);
    if (recording !== this.recording) this.recording = recording;
    else if (!this.bounds && this.timeline && end !== null) {
      end = Math.max(end, this.timeline.first + this.spanS / 4);
      if (end >= this.timeline.now) end = null;
    }
    this.end = this.bounds ? clamp(end ?? Infinity, this.bounds.start + this.spanS, this.bounds.end) : end;
    this.onChange();
    this.loadData();
  }

  /** Multiply the span by `factor`. The time at `fraction` of the width stays in place. */
  zoomBy(factor, fraction = this.end === null ? 1 : 0.5) {
    const spanS = clamp(this.spanS * factor, MIN_SPAN_S, this.maxSpanS);
    this.setRange(spanS, this.range.end + (1 - fraction) * (spanS - this.spanS));
  }

  panBy(fraction) {
    this.setRange(this.spanS, this.range.end + fraction * this.spanS);
  }

  /** Load the data unless it is current. One request is in flight at a time, for the latest span. */
  async loadData() {
    const { spanS, end, recording } = this;
    const { width, revision, hasSignals } = this.getOptions();
    const bins = clamp(Math.round(width), 300, MAX_BINS);
    const key = JSON.stringify([revision, hasSignals, recording, bins, end === null]);
    if (this.#isLoading || this.#isCurrent(key, bins)) return;
    const scale = end === null ? 1 : 2;
    const request = { span_s: scale * spanS, end: end === null ? null : end + spanS / 2, recording };
    this.#isLoading = true;
    try {
      [this.timeline, this.signals] = await Promise.all([
        this.client.callOperation("timeline", { ...request, ...createBinRequest(request.span_s, (scale * bins) / 2) }),
        hasSignals ? this.client.callOperation("signals", { ...request, bins: scale * bins }) : null]);
      this.#loaded = { key, spanS, end, timeMs: Date.now() };
    } catch (error) {
      return this.onError(error);
    } finally {
      this.#isLoading = false;
    }
    this.onChange();
    if (spanS !== this.spanS || end !== this.end || recording !== this.recording || JSON.stringify(this.getOptions()) !== JSON.stringify({ width, revision, hasSignals })) this.loadData();
  }

  #isCurrent(key, bins) {
    const [loaded, { spanS, end, timeline }] = [this.#loaded, this];
    if (!timeline || loaded.key !== key) return false;
    // A long span is polled less often: it gains a bin rarely, and its query is more expensive.
    const maxAgeMs = Math.min((2000 * spanS) / bins - POLL_TOLERANCE_MS, MAX_AGE_MS);
    if (!this.bounds && timeline.end >= timeline.now && Date.now() - loaded.timeMs > maxAgeMs) return false;
    if (end === null) return spanS === loaded.spanS;
    const centreShift = Math.abs(end - spanS / 2 - (loaded.end - loaded.spanS / 2));
    return centreShift + spanS / 2 < (1 - RELOAD.margin) * loaded.spanS && spanS * RELOAD.zoomRatio > loaded.spanS;
  }
}

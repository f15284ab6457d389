// The top of the live page: the current context, the source's health, and the introduction.
import { drawAnnotationStatus } from "annotation";
import { createButton, createHtml, createSwatch, replaceContent } from "dom";
import { formatCount, formatPercent } from "format";
import { UNKNOWN } from "palette";

const SIMULATED_SOURCE = "virtual";
const DISMISSED_KEY = "introduction dismissed";
const contextText = createHtml("p", { id: "context", "aria-live": "polite" });
const [confidenceText, healthText] = [createHtml("div", { id: "confidence" }), createHtml("div", { id: "health" })];
export const statusView = createHtml("div", {}, contextText, confidenceText, healthText);

const overviewText = createHtml("p");
const createStep = (title, text) => createHtml("li", {}, createHtml("strong", {}, title), " ", text);
export const introduction = createHtml("section", { id: "introduction", "aria-label": "Introduction", hidden: "" }, overviewText,
  createHtml("ol", {},
    createStep("Name a cluster.", "A cluster is a group of similar moments. Press its Name button, or drag over the timeline, and type what was going on."),
    createStep("Check it.", "Contexts shows how well each name is recognised, and what to teach next."),
    createStep("Correct it.", "Click a moment on the timeline to see why it was decided so. Undo takes any step back.")),
  createButton("Hide", () => setIntroductionHidden(true)));
export const helpButton = createButton("Help", () => setIntroductionHidden(!introduction.hidden), { "aria-controls": "introduction" });

function setIntroductionHidden(isHidden) {
  if (introduction.contains(document.activeElement)) helpButton.focus();
  introduction.hidden = isHidden;
  try {
    localStorage.setItem(DISMISSED_KEY, isHidden);
  } catch {} // A browser may block storage.
}

function isIntroductionDismissed() {
  try {
    return localStorage.getItem(DISMISSED_KEY) === "true";
  } catch {
    return false;
  }
}

function describeOverview({ annotating, source }) {
  if (annotating) return "This page shows a whole recording. Name a few stretches, and teasense recognises the rest.";
  return `teasense watches ${source === SIMULATED_SOURCE ? "a simulated board (no sensor here is real)" : "your sensors"}, and says what is going on once you have named it.`;
}

function describeConfidence({ connected, context, contexts, confidence }) {
  if (!connected) return "That was the last decision.";
  if (!contexts.length && context === UNKNOWN) return "Nothing has a name yet.";
  if (context === UNKNOWN || confidence === null) return "This matches nothing that you have taught.";
  return [createHtml("meter", { value: confidence, "aria-label": "Confidence" }), `${formatPercent(confidence)} sure`];
}

function describeHealth(status, isHome) {
  const channelText = formatCount(status.channels.length, isHome ? "sensor" : "channel");
  const maxRateHz = Math.max(0, ...Object.values(status.rates_hz));
  const alarms = [status.connected ? null : status.source_fault ?? "Waiting for readings", status.storage_fault, status.publish_fault,
    status.dead_channels.length && `Dead: ${status.dead_channels.join(", ")}`, status.stuck_channels.length && `Stuck: ${status.stuck_channels.join(", ")}`].filter(Boolean);
  const details = [status.connected && `Connected to ${status.source === SIMULATED_SOURCE ? "a simulated board" : status.source}`,
    isHome ? channelText : status.connected && `${channelText}, up to ${Number(maxRateHz.toPrecision(3))} Hz`,
    [[status.gaps, "gap"], [status.damaged_frames, "damaged frame"], [status.reconnections, "reconnection"]].map(([count, noun]) => count && formatCount(count, noun)),
    status.frozen && "learning is frozen"].flat().filter(Boolean);
  return [...alarms.map((text) => createHtml("span", { class: "alarm" }, text)), ...details].map((item, index) => [index ? " · " : "", item]);
}

export function drawHeading(palette, status, isHome) {
  if (!overviewText.textContent) introduction.hidden = isIntroductionDismissed();
  if (overviewText.textContent !== describeOverview(status)) replaceContent(overviewText, describeOverview(status));
  if (status.annotating) return drawAnnotationStatus(status, [contextText, confidenceText, healthText]);
  const [title, colour] = [status.context, palette.getColour(status.context)];
  if (contextText.textContent !== title || contextText.colour !== colour) {
    replaceContent(contextText, createSwatch(colour), title);
    Object.assign(contextText, { colour, title }).style.setProperty("--length", [...title].length); // A long name shrinks, and never wraps.
  }
  document.title = `${title} · teasense`;
  replaceContent(confidenceText, describeConfidence(status));
  replaceContent(healthText, describeHealth(status, isHome));
}

export function drawHeadingError(error) {
  replaceContent(healthText, createHtml("span", { class: "alarm", role: "alert" }, error.message));
  replaceContent(confidenceText);
}

// Entry point of the live page. It owns the page's state, and polls the daemon while the page is visible.
import { alertList, drawAlerts } from "alerts";
import { DaemonClient } from "client";
import { createCommandRunner, suppressRepeatedActivation } from "commands";
import { createContextPanel } from "contexts";
import { createButton, createHtml, createPanel, mountPage, replaceContent } from "dom";
import { drawHeading, drawHeadingError, helpButton, introduction, statusView } from "heading";
import { createLabelActions } from "labelling";
import { createPalette, getClusterTitle } from "palette";
import { createSignalsView } from "signals";
import { createClusterList, createMapsView, createPhasePanel, createTransitionGraph } from "terrain";
import { createViewer } from "viewer";

const POLL_INTERVAL_MS = 1000;
const state = { palette: createPalette([]), live: null, terrain: null, timeline: null, spanS: 600, end: null, highlightedSpans: [], isPrompting: false, isPointerDown: false };
const client = new DaemonClient();
const commands = createCommandRunner(client, () => updateLive().catch(drawConnectionError));
const actions = createLabelActions(state, client, commands, { setPrompt, setRange: (...range) => viewer.setRange(...range) });
const viewer = createViewer(state, client, {
  labelSpan: actions.labelSpan, labelCluster: (index) => actions.labelCluster(state.terrain.clusters[index]), showError: (error) => commands.showMessage(error.message),
});

const presentButton = createButton("Name the present", () => actions.labelPresent(), { class: "primary live-only" });
const whyButton = createButton("Why?", () => actions.explainMoment(), { class: "live-only", title: "Explain the latest decision" });
const stepButtons = Object.fromEntries([["undo", "Undo"], ["redo", "Redo"]].map(([operation, text]) =>
  [operation, createButton(text, () => commands.runAction(() => commands.runCommand(operation, { step: state.live?.[operation]?.id })))]));
const stepText = createHtml("div", { id: "steps" });
const [mapsPanel, clustersPanel, contextsPanel] = [createPanel("Maps", "two-thirds"), createPanel("Clusters", "third"), createContextPanel("two-thirds", state, client, commands)];
const [signalsPanel, phasePanel, transitionsPanel] = [createPanel("Signals", "two-thirds live-only"), createPhasePanel("third"), createPanel("Transitions", "third")];
signalsPanel.body.className = "scrollable";
const main = mountPage("wide live",
  createHtml("div", { class: "status-bar" }, statusView, createHtml("div", { class: "actions" }, createHtml("div", { class: "row" },
    presentButton, createButton("Ask me", () => actions.askQuestions()), whyButton, stepButtons.undo, stepButtons.redo, helpButton), stepText)),
  alertList,
  introduction,
  createHtml("div", { class: "panels" }, viewer.panel, clustersPanel, contextsPanel, mapsPanel, transitionsPanel, signalsPanel, phasePanel),
  commands.element);

function drawStatus(live) {
  const { status, signals } = live;
  drawAlerts(status.alerts);
  drawHeading(state.palette, status, Boolean(signals?.events));
  main.classList.toggle("stale", !status.connected && !status.annotating);
  const descriptions = Object.entries(stepButtons).map(([operation, button]) => {
    const description = live[operation] && `${button.textContent}: ${live[operation].summary}`;
    Object.assign(button, { title: description ?? `There is nothing to ${operation}`, ariaDisabled: !description }); // Unlike `disabled`, this keeps the focus.
    return description;
  });
  replaceContent(stepText, descriptions.filter(Boolean).map((text) => createHtml("span", {}, text)));
}

function drawLive({ live, terrain }) {
  main.classList.remove("disconnected");
  if (contextsPanel.revision !== live.revision || contextsPanel.colours !== JSON.stringify(live.colours)) {
    Object.assign(contextsPanel, { revision: live.revision, colours: JSON.stringify(live.colours) });
    state.palette = createPalette(live.status.contexts, live.colours);
    contextsPanel.drawContexts();
    refreshScores();
  }
  drawStatus(live);
  signalsPanel.querySelector("h2").textContent = live.signals?.events ? "Events" : "Signals";
  replaceContent(signalsPanel.body, createSignalsView(live.signals, state.palette));
  if (!terrain) return;
  if (live.serial === terrain.serial && live.trail !== undefined) {
    mapsPanel.body.firstChild.drawTrail(live.trail);
    phasePanel.drawPlot(state.palette, terrain, live.trail);
  }
  replaceContent(transitionsPanel.body, createTransitionGraph(state.palette, terrain.transitions, live.status.context));
}

function drawConnectionError(error) {
  main.classList.add("disconnected", "stale");
  drawHeadingError(error);
  contextsPanel.revision = null; // Its scores may not have arrived.
}

/** Call `poll(isForced)` every `POLL_INTERVAL_MS`. Return a function that forces an immediate call. */
function startPolling(poll) {
  let [endWait, isRequested] = [null, false];
  (async () => {
    for (;;) {
      const interval = new Promise((resolve) => setTimeout((endWait = resolve), POLL_INTERVAL_MS));
      const isForced = isRequested;
      if (!document.hidden) {
        isRequested = false;
        await poll(isForced).catch(drawConnectionError);
      }
      await interval;
    }
  })();
  return () => endWait((isRequested = true));
}

// The maps are not redrawn while a cluster is being clicked or labelled.
const refreshTerrain = startPolling(async (isForced) => {
  const { live, terrain } = state;
  const isPaused = () => terrain && (state.isPointerDown || (state.isPrompting && !isForced));
  if (!live || isPaused() || !(isForced || live.stale || live.serial !== terrain?.serial)) return;
  const newTerrain = await client.callOperation("terrain");
  if (isPaused() || newTerrain.serial === terrain?.serial) return;
  state.terrain = newTerrain;
  replaceContent(mapsPanel.body, createMapsView(state.palette, newTerrain));
  replaceContent(clustersPanel.body, createClusterList(state.palette, newTerrain.clusters, (cluster) =>
    createButton("Name", null, { "aria-label": `Name ${getClusterTitle(cluster)}`, "data-key": `cluster ${cluster.id}` })));
  viewer.draw();
  refreshLive();
});

const refreshScores = startPolling(async (isForced) => isForced && contextsPanel.refreshScores());

let liveRequestCount = 0;
async function updateLive() {
  const requestNumber = ++liveRequestCount;
  const live = await client.callOperation("live");
  if (requestNumber < state.live?.requestNumber) return; // A command's update has overtaken this one.
  const previous = state.live;
  state.live = { ...live, requestNumber };
  drawLive(state);
  viewer.update(state.live);
  if (previous?.revision !== state.live.revision) refreshTerrain();
}
const refreshLive = startPolling(updateLive);

addEventListener("hashchange", refreshLive);
document.addEventListener("visibilitychange", refreshLive);
for (const node of [mapsPanel, clustersPanel, viewer.panel]) node.addEventListener("pointerdown", (event) => (state.isPointerDown = !event.button));
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => (state.isPointerDown = false));
mapsPanel.onclick = clustersPanel.onclick = ({ target }) => {
  const id = Number(target.closest("[data-cluster]")?.dataset.cluster);
  if (id && state.timeline) actions.labelCluster(state.terrain.clusters.find((cluster) => cluster.id === id));
};
document.addEventListener("teasense:moment", ({ detail }) => actions.explainMoment(detail));
document.addEventListener("teasense:label", ({ detail }) => actions.editLabel(detail.id));
suppressRepeatedActivation(".actions, .list, .maps, dialog");

function setPrompt(prompt) {
  const { spans = [], clusterId = null } = prompt ?? {};
  Object.assign(state, { highlightedSpans: spans, isPrompting: prompt !== null });
  viewer.draw();
  for (const unit of mapsPanel.querySelectorAll("[data-cluster]")) unit.classList.toggle("dimmed", clusterId !== null && unit.dataset.cluster !== `${clusterId}`);
}

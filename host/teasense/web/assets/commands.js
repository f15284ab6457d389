// Runs the user's actions one at a time, and shows their results.
import { createHtml, replaceContent } from "dom";
import { formatSentence } from "format";

const MESSAGE_TIMEOUT_MS = 8000;
const DOUBLE_TAP = { intervalMs: 350, distancePixels: 30 };

/** Create a runner that sends commands through `client`, shows their results in its `element`, and awaits `onChange`. */
export function createCommandRunner(client, onChange) {
  const element = createHtml("p", { id: "message", role: "status" });
  let [timer, isBusy] = [null, false];
  function showMessage(...texts) {
    replaceContent(element, texts.map(formatSentence).join(" "));
    clearTimeout(timer);
    timer = setTimeout(() => replaceContent(element), MESSAGE_TIMEOUT_MS * texts.length);
  }
  async function runCommand(operation, parameters) {
    const { summary, warnings } = await client.callOperation(operation, parameters);
    await onChange();
    showMessage(summary, ...warnings);
  }
  /** Run `action`, which may show dialogs, unless another is in progress. Show its error as a message. */
  async function runAction(action) {
    if (isBusy) return;
    isBusy = true;
    try {
      await action();
    } catch (error) {
      showMessage(error.message);
    } finally {
      isBusy = false;
    }
  }
  return { element, runAction, runCommand, showMessage };
}

/** Make a double click, double tap or held key activate only once inside `selector`, whatever replaces the first target. */
export function suppressRepeatedActivation(selector) {
  let lastTap = null;
  addEventListener("click", (event) => {
    const isDoubleTap = event.pointerType === "touch" && lastTap !== null && event.timeStamp - lastTap.timeStamp < DOUBLE_TAP.intervalMs &&
      Math.hypot(event.clientX - lastTap.clientX, event.clientY - lastTap.clientY) < DOUBLE_TAP.distancePixels;
    lastTap = event;
    if ((event.detail > 1 || isDoubleTap) && event.target.closest(selector)) cancelEvent(event);
  }, true);
  // The second press would move the focus out of a dialog's input.
  addEventListener("mousedown", (event) => event.detail > 1 && event.target.matches("dialog, dialog button") && event.preventDefault(), true);
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && cancelEvent(event), true);
}

function cancelEvent(event) {
  event.preventDefault();
  event.stopPropagation();
}

// The live page's list of a home's active alerts.
import { createHtml, replaceContent } from "dom";

export const alertList = createHtml("div", { id: "alerts", role: "alert" });

/** Redraw only on a change, since a screen reader announces every update of the list. */
export function drawAlerts(alerts = []) {
  const content = JSON.stringify(alerts);
  if (alertList.content === content) return;
  alertList.content = content;
  replaceContent(alertList, alerts.map(({ time, message }) =>
    createHtml("p", {}, createHtml("strong", { class: "alarm" }, message), ` · raised ${time.slice(0, 16).replace("T", " ")}`)));
}

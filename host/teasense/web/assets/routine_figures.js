// The routine report's figures, and their formatting. Times are seconds on the home's wall clock.
import { createHtml, readEmbeddedFigures } from "dom";
import { DAY_S, getTimeOfDay } from "format";

export const figures = readEmbeddedFigures();

const convertToRows = (columns) =>
  columns.start.map((_, index) => Object.fromEntries(Object.keys(columns).map((key) => [key, columns[key][index]])));
export const [timeline, episodes, outings, meals] = [figures.timeline, figures.episodes, figures.outings, figures.meals].map(convertToRows);

export const ALERT_TITLES = {
  silence: "No movement",
  long_stay: "Long stay in one room",
  night_exit: "Left home at night",
  late_rising: "Not up at the usual time",
  night_wandering: "Up for long at night",
  long_absence: "Away for long",
  sensor_quiet: "Sensor quiet",
};

export const getDay = (time) => Math.floor(time / DAY_S);
export const formatTime = (time) => new Date(1000 * getTimeOfDay(time)).toISOString().slice(11, 16);
export const formatDate = (day, options = {}) => figures.dated
  ? new Date(1000 * DAY_S * day).toLocaleDateString("en-GB", { timeZone: "UTC", day: "numeric", month: "short", ...options })
  : `Day ${day + 1}`;
export const formatWeekday = (day) => formatDate(day, { weekday: "short" });
export const formatDateTime = (time) => `${formatWeekday(getDay(time))}, ${formatTime(time)}`;

export const createSection = (id, title, ...children) => createHtml("section", { id, class: id }, createHtml("h2", {}, title), children);
export const createDetails = (summary, ...children) => createHtml("details", {}, createHtml("summary", {}, summary), children);

/** Return a Map from each day to the spans that overlap it. */
export function groupByDay(spans) {
  const groups = new Map();
  for (const span of spans) {
    for (let day = getDay(span.start); day <= getDay(Math.max(span.start, span.end - 1)); day++) {
      if (!groups.has(day)) groups.set(day, []);
      groups.get(day).push(span);
    }
  }
  return groups;
}

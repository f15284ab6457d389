// The routine report's table with one row for each calendar day.
import { addTooltip, createHtml, createLegendKey, createNote, createSvg } from "dom";
import { DAY_S, HOUR_S, clamp, formatCount, formatDuration } from "format";
import { ALERT_TITLES, createDetails, createSection, figures, formatDate, formatTime, formatWeekday, getDay, groupByDay, meals, outings, timeline } from "routine_figures";

const VISIBLE_DAY_COUNT = 35; // Earlier rows are collapsed, so that the later sections stay within reach.
const BAR_WIDTH = 1440; // One unit is a minute.
const MIN_MARK_WIDTH = 4;
const LAYERS = { home: "At home", asleep: "Asleep", out: "Out", bathroom: "Bathroom", meal: "Kitchen" }; // In drawing order.

const periodsByDay = groupByDay([...timeline.filter(({ kind }) => kind !== "jump"), ...meals.map((meal) => ({ ...meal, kind: "meal" }))]);
const outingsByDay = groupByDay(outings);
const nightsByDay = new Map(figures.nights.map((night) => [night.day, night]));
const alertsByDay = Map.groupBy(figures.alerts.entries(), ([, alert]) => getDay(alert.start));

const createStatus = (text) => createHtml("div", { class: "status" }, text);
const createLine = (text, note) => createHtml("div", {}, `${text} `, createHtml("span", { class: "note" }, note));
const createCell = (label, ...children) => createHtml("div", { role: "cell" }, createHtml("span", { class: "cell-label" }, label), createHtml("div", {}, children));
const sumOverlapsS = (spans, start, end) => spans.reduce((sum, span) => sum + Math.max(0, Math.min(span.end, end) - Math.max(span.start, start)), 0);
export const formatTimesUp = (count) => ["unbroken", "up once", "up twice"][count] ?? `up ${count} times`;

function createBar(day) {
  const getX = (time) => Math.round(clamp(time / DAY_S - day, 0, 1) * BAR_WIDTH);
  const createMarks = (spans, fill, top = 0) => createSvg("path", {
    fill, d: spans.map(({ start, end }) => `M${getX(start)} ${top}h${Math.max(MIN_MARK_WIDTH, getX(end) - getX(start))}V10H${getX(start)}z`).join(""),
  });
  const periods = Map.groupBy(periodsByDay.get(day) ?? [], ({ kind }) => kind);
  return createSvg("svg", { viewBox: `0 0 ${BAR_WIDTH} 10`, preserveAspectRatio: "none", role: "img", "aria-label": `${formatDate(day)} by the hour` },
    Object.entries(LAYERS).map(([kind, title]) => periods.has(kind) ? addTooltip(createMarks(periods.get(kind), `var(--${kind})`), title) : null),
    createSvg("path", { d: [1, 2, 3].map((quarter) => `M${quarter * BAR_WIDTH / 4} 0v10`).join(""), stroke: "var(--background)", "stroke-width": 3, opacity: 0.7 }),
    createMarks((alertsByDay.get(day) ?? []).map(([, { start }]) => ({ start, end: start + 720 })), "var(--alarm)"));
}

function describeOutings(day) {
  const periods = periodsByDay.get(day) ?? [];
  const describeSpan = ({ start, end }) => {
    const [startsToday, endsToday] = [start, end].map((time) => getDay(time) === day);
    if (startsToday) return `${formatTime(start)} to ${formatTime(end)}${endsToday ? "" : ` on ${formatDate(getDay(end))}`}`;
    return endsToday ? `until ${formatTime(end)}` : "all day";
  };
  const lines = (outingsByDay.get(day) ?? []).map((outing) => getDay(outing.start) === day
    ? createLine(`${outing.at_exit ? "" : "Probably "}${describeSpan(outing)}`, `(${formatDuration(outing.duration_s)})`)
    : createLine(`${outing.at_exit ? "Away" : "Probably away"} ${describeSpan(outing)}`, ""));
  const gaps = periods.filter(({ kind }) => kind === "gap").map((gap) => createStatus(`No events ${describeSpan(gap)}`));
  return lines.length || gaps.length ? [lines, gaps] : createStatus(periods.length ? "No outing seen" : "Not in the log");
}

function describeNight(day) {
  const night = nightsByDay.get(day);
  if (night) {
    return createLine(`${formatTime(night.start)} to ${formatTime(night.end)}`,
      night.partial ? "(partly recorded)" : `(${formatDuration(night.sleep_s)}, ${formatTimesUp(night.times_up)})`);
  }
  if (!figures.dated) return createStatus("No times of day");
  const midsleep = day * DAY_S + figures.night_boundary_s + DAY_S / 2;
  const periods = new Set([-1, 0, 1].flatMap((offset) => periodsByDay.get(getDay(midsleep) + offset) ?? []));
  const getShare = (...kinds) => sumOverlapsS([...periods].filter(({ kind }) => kinds.includes(kind)), midsleep - 3 * HOUR_S, midsleep + 3 * HOUR_S) / (6 * HOUR_S);
  if (getShare("out") > 0.5) return createStatus("Away");
  if (getShare("gap") > 0.1) return createHtml("strong", {}, "No events");
  return getShare("home", "bathroom", "asleep", "out") > 0.9 ? createHtml("strong", {}, "No sleep seen") : createStatus("Not in the log");
}

function createRow(day) {
  const links = (alertsByDay.get(day) ?? []).map(([index, { start, kind }]) => createHtml("a", { href: `#alert-${index}` }, `${formatTime(start)} ${ALERT_TITLES[kind]}`));
  return createHtml("div", { class: "day", role: "row", "data-day": day },
    createHtml("strong", { role: "rowheader" }, formatWeekday(day)), createHtml("div", { role: "cell" }, createBar(day), links),
    createCell("Out", describeOutings(day)), createCell("That night", describeNight(day)));
}

function createDayTable(days) {
  const hours = createHtml("div", { class: "hours" }, [0, 6, 12, 18].map((hour) => createHtml("span", {}, `${hour}:00`)));
  const headers = ["Day", hours, "Out", "That night"].map((header) => createHtml("div", { role: "columnheader" }, header));
  return createHtml("div", { role: "table" }, createHtml("div", { class: "day heading", role: "row" }, headers), days.map(createRow));
}

export function createDaySection() {
  // The first night can belong to the evening before the first event.
  const days = [...new Set([...figures.days, ...figures.nights.filter((night) => !night.partial).map((night) => night.day)])].sort((a, b) => b - a);
  const months = Map.groupBy(days.slice(VISIBLE_DAY_COUNT), (day) => figures.dated ? formatDate(day, { day: undefined, month: "long", year: "numeric" }) : "Earlier");
  return createSection("days", "Day by day",
    figures.dated ? null : createNote("The log has no dates, so hours count from its zero and are not times of day."),
    createHtml("div", { class: "legend" }, Object.entries(LAYERS).map(([kind, title]) => createLegendKey(`var(--${kind})`, title)),
      createLegendKey("var(--alarm)", "Alert"), createLegendKey("var(--background)", "No data")),
    createDayTable(days.slice(0, VISIBLE_DAY_COUNT)),
    [...months].map(([month, monthDays]) => createDetails(`${month}: ${formatCount(monthDays.length, "day")}`, createDayTable(monthDays))));
}

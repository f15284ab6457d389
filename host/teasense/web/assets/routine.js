// Entry point of the routine report.
import { createChart, createDots, createHourAxis } from "charts";
import { createHtml, createNote, createSwatch, createTable, drawCharts, mountPage } from "dom";
import { DAY_S, HOUR_S, formatCount, formatDuration, getTimeOfDay } from "format";
import { getGroupColour } from "palette";
import { createDaySection, formatTimesUp } from "routine_days";
import { ALERT_TITLES, createDetails, createSection, episodes, figures, formatDate, formatDateTime, formatTime, formatWeekday, getDay, outings } from "routine_figures";

const { activities, alerts, dated, days, faults, nights, places, weeks } = figures;
const VISIBLE_ALERT_COUNT = 20;

// Each type of measure has a format, the smallest difference that is worth a mention, and words for its two signs.
const DURATION = { format: (seconds) => (seconds ? formatDuration(seconds) : "none"), minChange: 1800, words: ["less", "more"] };
const TIME = { format: formatTime, formatChange: formatDuration, minChange: 1800, words: ["earlier", "later"] };
const RATE = { format: (rate) => rate.toFixed(1), minChange: 0.5, words: ["fewer", "more"] };
const MEASURES = [
  ["sleep_s", "Sleep a night", DURATION],
  ["bedtime_s", "Went to bed", TIME],
  ["rising_s", "Got up", TIME],
  ["times_up", "Times up a night", RATE],
  ["bathroom_visits", "Bathroom visits a night", RATE],
  ["outings", "Outings a day", RATE],
  ["out_s", "Time out a day", DURATION],
  ["meals", "Kitchen uses a day", RATE],
].filter(([key]) => weeks.some((week) => week[key] !== null));

const formatMeasure = (value, type) => (value === null ? "–" : type.format(value));
const formatDays = (week) => [...new Set([week.first_day, week.last_day])].map((day) => formatDate(day)).join(" to ");

function createOverview() {
  const createTile = (title, value, note, className = "") => createHtml("div", {},
    createHtml("span", { class: "note" }, title), createHtml("strong", { class: className }, value), createHtml("span", { class: "note" }, note));
  const [night, outing, lastEvent] = [nights.findLast(({ partial }) => !partial), outings.at(-1), figures.last_event];
  const activeCount = alerts.filter(({ end }) => end === null).length;
  const links = Object.entries({ days: "Day by day", weeks: "This week", alerts: "Alerts", activities: "Activities", method: "How to read this" });
  return [
    createNote(`${formatDate(days[0], { year: "numeric" })} to ${formatDate(days.at(-1), { year: "numeric" })}. This page shows when the home is empty: share it with care.`),
    createHtml("p", { class: "notice" }, createHtml("strong", {}, "This is not a medical or emergency device. "),
      "Everything here is estimated from sensors, and can be wrong. Do not rely on it in place of a personal alarm or a visit."),
    createHtml("div", { class: "tiles" },
      createTile("Last event in the log", formatDateTime(lastEvent.time), lastEvent.room),
      night && createTile(`Night of ${formatWeekday(night.day)}`, `${formatDuration(night.sleep_s)} asleep`,
        `${formatTime(night.start)} to ${formatTime(night.end)}, ${formatTimesUp(night.times_up)}`),
      outing && createTile(`Last outing, ${formatWeekday(getDay(outing.start))}`, formatDuration(outing.duration_s), `from ${formatTime(outing.start)}`),
      dated ? createTile("Alerts this week", weeks[0].alerts || "None", activeCount ? `${activeCount} still active` : `${alerts.length} in the whole log`,
        weeks[0].alerts || activeCount ? "alarm" : "") : null),
    createHtml("nav", {}, links.map(([id, text]) => createHtml("a", { href: `#${id}` }, text))),
  ];
}

function describeChange(value, earlierValue, type) {
  if (value === null || earlierValue === null) return "";
  const change = type === TIME ? getTimeOfDay(value - earlierValue + DAY_S / 2) - DAY_S / 2 : value - earlierValue;
  if (Math.abs(change) < type.minChange) return createHtml("span", { class: "note" }, "similar");
  return createHtml("strong", {}, `${(type.formatChange ?? type.format)(Math.abs(change))} ${type.words[Number(change > 0)]}`);
}

function createWeekSection() {
  const [[latest], earlier] = [weeks, figures.earlier_weeks];
  const describeWeek = (week) => `${formatDays(week)}, with ${formatCount(week.nights, "whole night")} at home`;
  const rows = MEASURES.map(([key, title, type]) => [title, formatMeasure(latest[key], type),
    ...(earlier ? [formatMeasure(earlier[key], type), describeChange(latest[key], earlier[key], type)] : [])]);
  return createSection("weeks", "This week beside the earlier ones",
    createNote(`This week is ${describeWeek(latest)}. ${earlier ? `Earlier is ${describeWeek(earlier)}.` : "The log has no earlier week."}`),
    rows.length ? createTable(["", "This week", ...(earlier ? ["Earlier", "Change"] : [])], rows) : null,
    earlier && createDetails("Week by week", createHtml("div", { class: "wide-table" },
      createTable(["Week", ...MEASURES.map(([, title]) => title), "Alerts"],
        weeks.map((week) => [formatDays(week), ...MEASURES.map(([key, , type]) => formatMeasure(week[key], type)), week.alerts])))));
}

function createAlertSection() {
  const createList = (items) => createHtml("ul", { class: "alert-list" }, items);
  const items = alerts.map(({ kind, message, start, end }, index) => createHtml("li", { id: `alert-${index}` },
    createHtml("p", {}, createHtml("strong", {}, `${formatDateTime(start)}: ${ALERT_TITLES[kind]}`)), createHtml("p", {}, `${message}.`),
    end === null ? createHtml("p", { class: "alarm" }, "Still active at the end of the log.") : createNote(`Ended ${formatDateTime(end)}.`))).reverse();
  const faultTexts = {
    jump: "The logger's clock jumped, so the log is split here. Check its date.",
    gap: "No events, and no outing was seen. Check that all was well, and that the logger ran.",
  };
  return createSection("alerts", "Alerts",
    createNote(dated ? `What would have been raised at the time. Most alerts need ${figures.learning_days} days of events first.` : "Alerts need a log with dates."),
    items.length ? createList(items.slice(0, VISIBLE_ALERT_COUNT)) : createHtml("p", {}, "None."),
    items.length > VISIBLE_ALERT_COUNT ? createDetails("Earlier alerts", createList(items.slice(VISIBLE_ALERT_COUNT))) : null,
    faults.length ? [createHtml("h2", {}, "Gaps in the log"), createList(faults.toReversed().map(({ kind, start, duration_s }) =>
      createHtml("li", {}, createHtml("strong", {}, `${formatDateTime(start)}, for ${formatDuration(duration_s)}`), createHtml("p", {}, faultTexts[kind]))))] : null);
}

function createActivityCard({ name, sensors, transitions, total_s }, colour, activityEpisodes) {
  const eventCount = sensors.reduce((sum, sensor) => sum + sensor.events, 0);
  const formatShare = (count) => (count < eventCount / 100 ? "<1%" : `${Math.round((100 * count) / eventCount)}%`);
  const durationAxis = { from: 10, to: DAY_S, log: true, ticks: [[60, "1 min"], [600, "10 min"], [HOUR_S, "1 h"], [8 * HOUR_S, "8 h"]] };
  return createHtml("article", {},
    createHtml("h3", {}, createSwatch(colour), name),
    createNote(`${formatCount(activityEpisodes.length, "time")}, ${formatDuration(total_s / days.length)} a day`),
    createChart(`${name}: start time against duration`, 130, createHourAxis, durationAxis, (x, y) =>
      createDots(activityEpisodes.map((span) => [x(getTimeOfDay(span.start)), y(span.duration_s)]), colour, activityEpisodes.length > 1000 ? 2 : 4)),
    sensors.length ? createDetails("Sensors", createTable(["Sensor", "Events"], sensors.map((sensor) => [sensor.name, formatShare(sensor.events)])),
      transitions.length ? createTable(["From one sensor to the next", "Times"], transitions.map((step) => [`${step.from} → ${step.to}`, step.count])) : null) : null);
}

function createActivitySection() {
  const groups = [...Map.groupBy(episodes, ({ activity }) => activity)].sort(([a], [b]) => activities[b].total_s - activities[a].total_s);
  return createSection("activities", "Activities", createNote("Each dot shows when an activity started, and how long it lasted."),
    createHtml("div", { class: "cards" }, groups.map(([activity, group], index) => createActivityCard(activities[activity], getGroupColour(index, 0), group))));
}

function createMethodSection() {
  const describeRole = (role, absentText) => {
    const { sensors, inferred } = places[role];
    if (!sensors.length) return `No working sensor is known at the ${role}, so ${absentText}.`;
    return inferred ? `No name says which is the ${role}: it is inferred to be at ${sensors.join(", ")}.` : "";
  };
  return createSection("method", "How to read this", createHtml("ul", {}, [
    `Sleep is stillness in this home's usual hours of rest, so lying awake counts too. ${describeRole("bedroom", "its times are less certain")}`,
    `An outing is a quiet time between two uses of the exit. It says "probably" if neither was seen. ${describeRole("exit", "a long rest by day looks the same")}`,
    `A kitchen use is two minutes or more there. It does not show that anything was eaten. ${describeRole("kitchen", "none is shown")}`,
    describeRole("bathroom", "visits to it are not shown"),
    "No sensor says who moved. Another resident, a visitor or a pet shortens the sleep and the outings shown.",
  ].filter(Boolean).map((text) => createHtml("li", {}, text))));
}

const main = mountPage("routine", createHtml("div", {},
  createOverview(), createDaySection(), createWeekSection(), createAlertSection(), createActivitySection(), createMethodSection()));

// Paper cannot expand a collapsed part.
addEventListener("beforeprint", () => {
  for (const details of main.querySelectorAll("section > details")) details.open = true;
  drawCharts(main);
});

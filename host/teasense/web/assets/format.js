// Time constants, arithmetic and text formatting.

export const [HOUR_S, DAY_S] = [3600, 86400];
export const clamp = (value, low, high) => Math.max(Math.min(value, high), low);
export const getTimeOfDay = (seconds) => ((seconds % DAY_S) + DAY_S) % DAY_S;
export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function formatDuration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (seconds < 60) return `${Math.round(seconds)} s`;
  if (minutes < 60) return `${minutes} min`;
  return seconds < 2 * DAY_S ? `${Math.floor(minutes / 60)} h${minutes % 60 ? ` ${minutes % 60} min` : ""}` : `${(seconds / DAY_S).toFixed(1)} days`;
}

export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
export const formatSentence = (text) => text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

/** Shorten a time that the daemon has formatted, to a form that it also parses. */
export const formatTimeText = (text) => (text.includes("T") ? text.slice(0, 19).replace("T", " ") : `${Number(Number(text).toFixed(1))}`);

export function formatLabelSpan(label) {
  const [start, end] = [label.start, label.end].map(formatTimeText);
  if (!label.start.includes("T")) return `${start} s to ${end} s`;
  return `${start} to ${start.slice(0, 10) === end.slice(0, 10) ? end.slice(11) : end}`;
}

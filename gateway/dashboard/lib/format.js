// Times, sizes and hashes as people read them.
import { h } from "./dom.js";

const UNITS = [
  ["day", 86400e3],
  ["hour", 3600e3],
  ["minute", 60e3],
];
const relative = new Intl.RelativeTimeFormat("en", { numeric: "always", style: "short" });

function fromNow(time) {
  const ms = Date.parse(time) - Date.now();
  const found = UNITS.find(([, size]) => Math.abs(ms) >= size);
  if (!found) return ms > 5e3 ? "in under a minute" : "just now";
  return relative.format(Math.round(ms / found[1]), found[0]);
}

/** "5 min. ago", kept fresh, with the exact time on hover. */
export function ago(time) {
  return time && h("time.ago", { datetime: time, title: time }, fromNow(time));
}

setInterval(() => {
  for (const element of document.querySelectorAll("time.ago"))
    element.textContent = fromNow(element.dateTime);
}, 15e3);

export function clock(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  const text = date.toLocaleString([], { dateStyle: today ? undefined : "medium", timeStyle: "medium" });
  return h("time", { datetime: time, title: time }, text);
}

/** The moment at which a day such as "2027-01-31", or a later one, starts where the reader is. */
export function dayStart(day, daysLater = 0) {
  const date = new Date(`${day}T00:00`);
  date.setDate(date.getDate() + daysLater);
  return day && (date.toJSON() ?? day);
}

export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60e3) return `${(ms / 1000).toFixed(1)} s`;
  return ms < 3600e3 ? `${Math.round(ms / 60e3)} min` : `${(ms / 3600e3).toFixed(1)} h`;
}

export function between(start, end) {
  return start && end && duration(Date.parse(end) - Date.parse(start));
}

export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

export function count(number, noun) {
  const text = number.toLocaleString("en");
  return noun ? `${text} ${noun}${number === 1 ? "" : "s"}` : text;
}

export function hash(text) {
  return text && h("code", { title: text }, text.replace("sha256:", "").slice(0, 12));
}

export const words = (name) => name?.replaceAll("_", " ");
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

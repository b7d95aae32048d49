// Times and countdowns, by the server's clock: it is the one that deadlines go by.

import { h } from "./dom.js";

const SOON_S = 120;
// Made once: toLocaleString makes a formatter at each call, which shows in a long list.
const DATE = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });
let skewMs = 0;

export function noteServerTime(header) {
  const difference = Date.parse(header) - Date.now();
  skewMs = Math.abs(difference) > 3000 ? difference : 0; // the header has whole seconds only
}

export const secondsUntil = (time) => (new Date(time) - Date.now() - skewMs) / 1000;

function span(seconds) {
  const whole = Math.floor(seconds);
  const [minutes, hours] = [Math.floor(whole / 60), Math.floor(whole / 3600)];
  if (hours >= 48) return `${Math.floor(hours / 24)} days`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min ${String(whole % 60).padStart(2, "0")} s` : `${whole} s`;
}

function tick(element) {
  const left = secondsUntil(element.dateTime);
  element.textContent = left > 0 ? `${span(left)} left` : `${span(-left)} over`;
  element.classList.toggle("soon", left < SOON_S);
  return element;
}

const stamp = (selector, time, text) =>
  h(selector, { datetime: new Date(time).toISOString(), title: DATE.format(new Date(time)) }, text);

export const countdown = (time) => tick(stamp("time.countdown", time));

export const when = (time) => stamp("time", time, DATE.format(new Date(time)));

setInterval(() => document.querySelectorAll(".countdown").forEach(tick), 1000);

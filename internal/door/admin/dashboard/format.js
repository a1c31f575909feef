"use strict";

const exact = new Intl.NumberFormat("en").format;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const percent = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 2 }).format;
const clock = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" }).format;

const count = (n) => (n < 100_000 ? exact(n) : compact(n));
const rate = (n) => (n < 10 ? exact(Math.round(n * 10) / 10) : count(Math.round(n)));
const amount = (n, currency) => (currency
  ? n.toLocaleString("en", { style: "currency", currency, maximumFractionDigits: 6, trailingZeroDisplay: "stripIfInteger" })
  : exact(n));
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const plural = (n, noun) => `${exact(n)} ${noun}${n === 1 ? "" : "s"}`;

// A wait is rounded up, as in a refusal's message.
function duration(seconds, round = Math.ceil) {
  const s = Math.max(0, Math.ceil(seconds));
  if (s < 120) return `${s} s`;
  if (s < 2 * 3600) return `${round(s / 60)} min`;
  return s < 48 * 3600 ? `${round(s / 3600)} h` : `${round(s / 86400)} days`;
}

function latency(microseconds) {
  return microseconds < 1000 ? [rate(microseconds), "µs"] : [rate(microseconds / 1000), "ms"];
}

// Times are compared with the server's clock, because the browser's may be wrong.
let serverTime = Date.now();
const since = (time) => duration((serverTime - Date.parse(time)) / 1000, Math.round);
const until = (time) => duration((Date.parse(time) - serverTime) / 1000);
const moment = new Intl.DateTimeFormat("en", {
  month: "short", day: "numeric", hour: "numeric", minute: "numeric", hourCycle: "h23", timeZoneName: "short",
}).format;

const under = (rule) => (rule ? `under ${rule}` : "under all rules");

// ranked sorts by a rank, the lowest first, and keeps the order of equals.
const ranked = (items, rank) => [...items].sort((a, b) => rank(a) - rank(b));

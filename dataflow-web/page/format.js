// Numbers and times as people read them.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** Such as `12.3M`. @param {number} number */
export const short = (number) => compact.format(number < 10 ? Math.round(number * 10) / 10 : Math.round(number));

/** @param {number} number */
export const exact = (number) => number.toLocaleString("en");

/** @param {number} perSecond */
export const rate = (perSecond) => `${short(perSecond)}/s`;

/** Such as `12.3 MB`. @param {number} bytes */
export function size(bytes) {
  const rounded = Number(bytes.toPrecision(3));
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, rounded)) / 3));
  return `${rounded / 1000 ** power} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @param {number} share */
export const percent = (share) => `${Math.round(share * 100)}%`;

const significant = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 2 });

/** Such as `0.012%`, for a share that may be tiny. @param {number} share */
export const finePercent = (share) => significant.format(share);

/** In its two largest units, such as `3 min 20 s`. @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  const units = [["y", 365 * 86400], ["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
  const first = units.findIndex(([, size]) => seconds >= size);
  const parts = units.slice(first, first + 2).map(([unit, size], index) => {
    const count = Math.floor((index ? seconds % units[first][1] : seconds) / size);
    return count ? `${count} ${unit}` : "";
  });
  return parts.join(" ").trim();
}

/** Whether a watermark is likely a date, between 1973 and 5138, and not a count from 0. @param {number} millis */
export const isDate = (millis) => millis > 1e11 && millis < 1e14;

/** @param {number | null} millis */
export function instant(millis) {
  if (millis === null) return "none yet";
  return isDate(millis) ? new Date(millis).toISOString().replace("T", " ").replace("Z", " UTC") : exact(millis);
}

/** `main.rs:12` for `src/main.rs:12:5`. @param {string} place */
export const fileAndLine = (place) => place.replace(/^.*[\\/]/, "").replace(/:\d+$/, "");

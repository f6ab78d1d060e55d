/** `toISOString` is slow, and many records in a row are of one second. */
let last = { second: Number.NaN, text: "" };

/** With all six digits of the fraction, so that the text sorts as the time does. */
export function isoMicros(micros: number): string {
  const second = Math.floor(micros / 1e6);
  if (second !== last.second) last = { second, text: new Date(second * 1000).toISOString().slice(0, -4) };
  return `${last.text}${String(micros - second * 1e6).padStart(6, "0")}Z`;
}

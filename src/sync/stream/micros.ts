/** With all six digits of the fraction, so that the text sorts as the time does. */
export function isoMicros(micros: number): string {
  const rest = micros % 1000;
  return `${new Date((micros - rest) / 1000).toISOString().slice(0, -1)}${String(rest).padStart(3, "0")}Z`;
}

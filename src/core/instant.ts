// The dashboard bundles this file too, so it imports nothing.

// A space stands for the "T" as people type it, and for a "+" that was not escaped in a URL.
const ISO_INSTANT = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[-+ ]\d\d(?::?\d\d)?)?)?$/i;

/** Unix seconds, or NaN. A time that names no zone is in UTC. */
export function parseInstant(text: string): number {
  // Nobody means a second of 1970 by 2025 or 20250630.
  if (/^20\d\d$/.test(text)) return Number.NaN;
  if (/^20\d{6}$/.test(text)) return parseInstant(text.replace(/(....)(..)(..)/, "$1-$2-$3"));
  if (/^\d{1,10}$/.test(text)) return Number(text);
  if (/^\d{12,13}$/.test(text)) return Math.floor(Number(text) / 1000);
  const [, day, clock = "00:00", zone = "Z"] = ISO_INSTANT.exec(text) ?? [];
  // Date.parse would roll 30 February over into March.
  if (!day || !new Date(day).toJSON()?.startsWith(day)) return Number.NaN;
  const offset = zone.length === 3 ? `${zone}:00` : zone;
  return Math.floor(Date.parse(`${day}T${clock}${offset.replace(" ", "+")}`) / 1000);
}

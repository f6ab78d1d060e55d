import { formatUnits } from "viem";

/**
 * The outcome of one call at one block, as stored. A failed request is not among these: it stores nothing.
 * Values begin with a digit or a minus sign and the rest with a letter, which is how SQL tells them apart too.
 */
export type Reading = `${bigint}` | "reverted" | `reverted:${string}` | "no-code" | "undecodable";

/** By call key. */
export type Readings = Record<string, Reading>;

export const STATUSES = ["ok", "reverted", "no-code", "undecodable"] as const;

export type Status = (typeof STATUSES)[number];

export const isValue = (reading: Reading): reading is `${bigint}` => reading < "a";

export function statusOf(reading: Reading): Status {
  if (isValue(reading)) return "ok";
  return reading === "no-code" || reading === "undecodable" ? reading : "reverted";
}

export function reasonOf(reading: Reading): string | null {
  return reading.startsWith("reverted:") ? reading.slice("reverted:".length) : null;
}

export function rawOf(reading: Reading | undefined): string | null {
  return reading !== undefined && isValue(reading) ? reading : null;
}

/** The reading in whole units, as an exact decimal. Scaling only on the way out lets `decimals` be corrected. */
export function scaled(reading: Reading | undefined, decimals: number): string | null {
  const raw = rawOf(reading);
  return raw === null ? null : formatUnits(BigInt(raw), decimals);
}

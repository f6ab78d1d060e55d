// What a source's entry in `/v1/status` means, for the banner and the status page alike.
import type { StatusReport } from "../../server/routes/status.ts";
import { toSeconds } from "../format.ts";

export type SourceStatus = StatusReport["sources"][number];

export type Coverage = SourceStatus["coverage"];

export type Tone = "good" | "warn" | "bad" | "neutral";

export const STATES: Record<SourceStatus["state"], [Tone, string]> = {
  live: ["good", "Live"],
  syncing: ["warn", "Syncing"],
  failing: ["bad", "Failing"],
  stopped: ["bad", "Stopped"],
  halted: ["bad", "Halted"],
  mismatch: ["bad", "Mismatch"],
  full: ["bad", "Database full"],
  unconfigured: ["bad", "No endpoint"],
  unavailable: ["bad", "Unavailable"],
};

/** The missing ranges that something stored follows. The rest is only still to be read. */
export function holesIn({ stored, missing }: Coverage): Coverage["missing"] {
  const newest = toSeconds(stored.at(-1)?.to ?? Number.NEGATIVE_INFINITY);
  return missing.filter(({ from }) => toSeconds(from) < newest);
}

/** Health calls a source stopped until its first step, and syncing whenever a point has just fallen due. */
export function stateOf({ state, ok, missing, coverage }: SourceStatus): SourceStatus["state"] {
  if (state === "stopped" && missing === null && coverage.stored.length === 0) return "syncing";
  return state === "syncing" && ok && missing !== null && missing <= 1 ? "live" : state;
}

const UNITS: Record<string, string> = { evm: "block", stellar: "ledger", canton: "offset", wal: "record" };

/** What a source counts its progress in. */
export const unitOf = ({ kind, network }: SourceStatus): string =>
  kind === "grid" ? "point" : (UNITS[network.replace(/:.*/s, "")] ?? "position");

import type { Budget } from "../core/meter.ts";
import type { Variables } from "../core/settings.ts";
import type { Host } from "./source.ts";

/** A `fail` means that the config and the network disagree, or could not be compared. A `note` is worth a look. */
export interface Remark {
  level: "fail" | "note";
  message: string;
}

export const fail = (message: string): Remark => ({ level: "fail", message });

export const note = (message: string): Remark => ({ level: "note", message });

/** Compares one claim of the config with the network. It may throw: that is reported, and the others go on. */
export interface Check<Probe = unknown> {
  subject: string;
  /** The subject of a general check of the same source, about which this one knows better. */
  replaces?: string;
  run(probe: Probe): Promise<Remark[]>;
}

/** Checks that share a connection to one source's network. */
export interface Checklist<Probe = unknown> {
  /** What the findings are listed under, such as a market. */
  scope: string;
  checks: readonly Check<Probe>[];
  /** Gives `work` a probe that keeps to the budget. Throws if the network cannot be reached at all. */
  connect<Result>(
    host: Pick<Host, "settings" | "log" | "redact">,
    budget: Budget,
    work: (probe: Probe) => Promise<Result>,
  ): Promise<Result>;
  /** Whether a check was only cut short by the budget, so that the next request should run it again. */
  isOverBudget(error: unknown): boolean;
}

export interface Verifier {
  /** Those about one source, whose variables are known to be usable. */
  checklists(env: Variables, source: string): Checklist[];
}

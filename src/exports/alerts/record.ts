// What is stored of an alert, and which changes of that are worth a message.
import type { Rule } from "./config.ts";
import type { Trouble, Verdict } from "./verdict.ts";

export const ALERT_STATES = ["ok", "pending", "firing", "stale", "no-value"] as const;

export type AlertEvent = "firing" | "cleared" | Trouble["state"] | "recovered" | "removed";

export interface AlertRecord {
  rule: Rule;
  state: (typeof ALERT_STATES)[number];
  /** It has fired and not cleared. That stays so while its series is stale or has no value. */
  firing: boolean;
  /** When it came into this state. */
  since: number;
  /** The last point that could be judged. */
  point: { ts: number; value: string } | null;
  reason: string | null;
  /** The trouble that a message has told of, and whose end therefore needs one too. */
  told: Trouble["state"] | null;
}

export function firstRecord(rule: Rule, now: number): AlertRecord {
  const reason = "Its newest point is still to be read.";
  return { rule, state: "no-value", firing: false, since: now, point: null, reason, told: null };
}

export function advance(
  before: AlertRecord,
  verdict: Verdict,
  now: number,
): { record: AlertRecord; event?: AlertEvent } {
  // Once it has fired, only a point at which the condition does not hold clears it.
  const state = before.firing && verdict.state === "pending" ? "firing" : verdict.state;
  const since = state === before.state ? before.since : now;
  if ("reason" in verdict) {
    const record = { ...before, state, since, reason: verdict.reason };
    if (before.told === verdict.state || now < since + verdict.graceSeconds) return { record };
    return { record: { ...record, told: verdict.state }, event: verdict.state };
  }

  const firing = state === "firing";
  const point = { ts: verdict.ts, value: verdict.value };
  const record = { ...before, state, firing, since, point, reason: null, told: null };
  if (firing !== before.firing) return { record, event: firing ? "firing" : "cleared" };
  return before.told ? { record, event: "recovered" } : { record };
}

import { useEffect } from "preact/hooks";
import type { AlertStatus } from "../../server/routes/alerts.ts";
import { connection, useSite } from "../data/site.ts";
import { useData } from "../data/use-data.ts";
import { duration, precise } from "../format.ts";
import { Badge, type Tone } from "./layout.tsx";

export type Alert = AlertStatus;

/** Nothing is loaded without the database, which is where their state is. */
export function useAlerts() {
  const { status, checkedAtMs } = useSite();
  const data = useData<{ alerts: Alert[] }>(status ? "v1/alerts" : null, { aside: true, private: true, paused: true });
  // An alert is judged some time after a commit, and goes stale with none, so it is read whenever the status is.
  useEffect(() => void (data.value?.alerts.length && data.retry()), [checkedAtMs]);
  return data;
}

const STATES: Record<Alert["state"], [Tone, string]> = {
  ok: ["good", "Clear"],
  pending: ["warn", "Pending"],
  firing: ["bad", "Firing"],
  stale: ["warn", "Stale"],
  "no-value": ["warn", "No value"],
};

export function AlertState({ state, firing }: Alert) {
  const [tone, label] = STATES[state];
  if (connection.use().error && tone === "good") return <Badge>{label} when last seen</Badge>;
  return firing && state !== "firing" ? (
    <Badge tone="bad">Firing, {label.toLowerCase()}</Badge>
  ) : (
    <Badge tone={tone}>{label}</Badge>
  );
}

/** `below 1,000,000 USD for 2 hours`. */
export function describeRule({ above, below, change, within, for: lasting }: Alert, unit?: string | null): string {
  const conditions = [
    above !== null && `above ${precise(above, unit)}`,
    below !== null && `below ${precise(below, unit)}`,
    change !== null && `a change of ${precise(100 * change)}% within ${duration(within)}`,
  ];
  return conditions.filter(Boolean).join(" or ") + (lasting ? ` for ${duration(lasting)}` : "");
}

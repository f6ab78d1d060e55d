// What the routes and the cycle ask of the object that watches the alerts.

import { alertsObject } from "../../runtime/alert-waker.ts";
import type { CycleStep } from "../../runtime/cycle.ts";
import type { describeAlert } from "./describe.ts";
import type { Message, Outbox } from "./outbox.ts";
import type { AlertRecord } from "./record.ts";

export type AlertReport = ReturnType<typeof describeAlert> & ReturnType<Outbox["status"]>;

/** What a backup holds of the alerts. */
export interface SavedAlerts {
  /** Stands for the deployment that they are of. */
  origin: string;
  records: AlertRecord[];
  undelivered: Message[];
}

export interface AlertsObject {
  /** Every alert of the config, judged just now. */
  alertReports(): Promise<AlertReport[]>;
  /** Judges the alerts and tries to deliver all that waits. Gives what stands in the way. */
  flushAlerts(): Promise<{ problems: string[]; undelivered: number }>;
  /** Undefined if there is nothing to save. */
  exportAlerts(): Promise<SavedAlerts | undefined>;
  importAlerts(saved: SavedAlerts): Promise<void>;
}

/** In the cycle's memory: the object may hold an alert or a message, which it has to tell of even if the config has none. */
const IN_USE = "alertsInUse";

/** Alerts do not wait for it. It fails the cycle, and so the heartbeat, while a webhook takes no messages. */
export function alertsStep(hasAlerts: boolean): CycleStep {
  return {
    name: "alerts",
    skip: (_, memory) => !hasAlerts && !memory.get(IN_USE),
    async run({ runtime, memory }) {
      if (!memory.get(IN_USE)) memory.put(IN_USE, true);
      const { problems, undelivered } = await alertsObject<AlertsObject>(runtime).flushAlerts();
      if (problems.length > 0) throw new Error(problems.join(" "));
      if (!hasAlerts && undelivered === 0) memory.put(IN_USE, false);
      return undefined;
    },
  };
}

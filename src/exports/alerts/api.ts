// What the routes and the cycle ask of the object that watches the alerts.

import { alertsObject } from "../../runtime/alert-waker.ts";
import type { CycleStep } from "../../runtime/cycle.ts";
import type { describeAlert } from "./describe.ts";
import type { Outbox } from "./outbox.ts";

export type AlertReport = ReturnType<typeof describeAlert> & ReturnType<Outbox["status"]>;

export interface AlertsObject {
  /** Every alert of the config, judged just now. */
  alertReports(): Promise<AlertReport[]>;
  /** Judges the alerts and tries to deliver all that waits. Gives what stands in the way. */
  flushAlerts(): Promise<string[]>;
}

/** Alerts do not wait for it. It fails the cycle, and so the heartbeat, while a webhook takes no messages. */
export const alertsStep: CycleStep = {
  name: "alerts",
  async run({ runtime }) {
    const problems = await alertsObject<AlertsObject>(runtime).flushAlerts();
    if (problems.length > 0) throw new Error(problems.join(" "));
    return undefined;
  },
};

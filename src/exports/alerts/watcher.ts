// Keeps each alert's record. That and its message are stored together, and outside the database, so that an alert
// can tell of a database that is down, and a restore makes it repeat nothing.
import { isEqual } from "es-toolkit";
import { MINUTE, NEVER, nowSeconds } from "../../core/time.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { type Alert, conditionsOf, type Rule } from "./config.ts";
import { messageBody } from "./describe.ts";
import { CATCH_UP_SECONDS, type Observation, observe } from "./observe.ts";
import type { Outbox } from "./outbox.ts";
import { type AlertEvent, type AlertRecord, advance, firstRecord } from "./record.ts";

const KEY = "records";

const UNREADABLE: Observation = {
  verdicts: [{ state: "stale", reason: "Its series cannot be read: see /health.", graceSeconds: MINUTE }],
  staleAt: 0,
};

/** Another threshold or duration leaves it the same alert. Another series, condition or webhook does not. */
const identity = (rule: Rule): string => String([rule.id, rule.series, conditionsOf(rule), rule.webhookVar]);

function message(event: AlertEvent, record: AlertRecord, unit: string | null) {
  return { variable: record.rule.webhookVar, body: messageBody(event, record, unit) };
}

export class Watcher {
  /** When the clock alone can next change something. */
  dueAt = NEVER;
  readonly #runtime: Runtime;
  readonly #storage: SyncKvStorage;
  readonly #alerts: readonly Alert[];
  readonly #outbox: Outbox;
  #observations = new Map<string, Observation>();

  constructor(runtime: Runtime, storage: SyncKvStorage, alerts: readonly Alert[], outbox: Outbox) {
    this.#runtime = runtime;
    this.#storage = storage;
    this.#alerts = alerts;
    this.#outbox = outbox;
  }

  get records(): AlertRecord[] {
    return this.#storage.get(KEY) ?? [];
  }

  /**
   * Judges every alert, and queues the messages. One call must end before the next.
   *
   * @param hasIndexed The sources have just had their chance to catch up.
   */
  async check(hasIndexed: boolean): Promise<void> {
    const { records, messages, observations, dueAt } = await this.judge(hasIndexed);
    // Nothing from here on waits, so the platform stores all of it or none.
    for (const { variable, body } of messages) this.#outbox.add(variable, body);
    if (!isEqual(records, this.records)) this.#storage.put(KEY, records);
    this.#observations = observations;
    this.dueAt = dueAt;
  }

  /** Takes over another deployment's records. What this one has itself told the webhook is later news, and stands. */
  adopt(saved: readonly AlertRecord[]): void {
    const records = new Map(this.records.map((record) => [identity(record.rule), record]));
    for (const record of saved) {
      const own = records.get(identity(record.rule));
      if (!own?.firing) records.set(identity(record.rule), { ...record, told: own?.told ?? record.told });
    }
    this.#storage.put(KEY, [...records.values()]);
    this.#observations.clear();
  }

  /** What `check` would store and send. It changes nothing. */
  async judge(hasIndexed: boolean) {
    const runtime = this.#runtime;
    const now = nowSeconds();
    const removed = new Map(this.records.map((record) => [identity(record.rule), record]));
    const watched = this.#alerts.map((alert) => {
      const { rule } = alert;
      const record = { ...(removed.get(identity(rule)) ?? firstRecord(rule, now)), rule };
      removed.delete(identity(rule));
      return { ...alert, record, last: this.#observations.get(rule.id) };
    });
    const observations = await observe(runtime, watched, now).catch((error: unknown) => {
      runtime.log.warn("The alerts' series could not be read", { error: runtime.describe(error) });
      return new Map<string, Observation>();
    });

    const messages = [...removed.values()]
      .filter(({ firing, told }) => firing || told)
      .map((record) => message("removed", { ...record, firing: false }, null));
    const deadlines: number[] = [];
    const records = watched.map(({ rule, series, record }) => {
      const { verdicts, staleAt } = observations.get(rule.id) ?? UNREADABLE;
      deadlines.push(staleAt + 1);
      for (const given of verdicts) {
        const isOverdue = hasIndexed && "reason" in given && given.graceSeconds <= CATCH_UP_SECONDS;
        const next = advance(record, isOverdue ? { ...given, graceSeconds: 0 } : given, now);
        record = next.record;
        if (next.event) messages.push(message(next.event, record, series.unit));
        if ("reason" in given) deadlines.push(record.since + given.graceSeconds);
      }
      return record;
    });
    return { records, messages, observations, dueAt: Math.min(NEVER, ...deadlines.filter((time) => time > now)) };
  }
}

import { sumBy, union, uniq } from "es-toolkit";
import pLimit from "p-limit";
import { setAlarm } from "../../runtime/alarm.ts";
import { CoordinatorBase, type CyclePlan } from "../../runtime/coordinator.ts";
import type { AlertsApi } from "../../runtime/objects.ts";
import { isOnDemand } from "../../runtime/on-demand.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { AlertReport, AlertsObject, SavedAlerts } from "./api.ts";
import { alertsOf, type ConfigWithAlerts } from "./config.ts";
import { describeAlert } from "./describe.ts";
import { Outbox } from "./outbox.ts";
import { webhookVariables } from "./variables.ts";
import { Watcher } from "./watcher.ts";

/** Cron wakes the object each minute. If cron stops, its own alarm still does, and the alerts report stale series. */
const MAX_SLEEP_MS = 90_000;

/** A back-fill commits many times a second, and each commit would otherwise have the alerts judged. */
const MIN_SLEEP_MS = 500;

const ROLE_KEY = "watchesAlerts";
const ORIGIN_KEY = "origin";

/**
 * The coordinator's class has a second object, which watches the alerts. So they have an alarm of their own, which no
 * step of a cycle holds up, and need no further binding.
 */
export class CoordinatorWithAlerts extends CoordinatorBase implements AlertsApi, AlertsObject {
  readonly #outbox: Outbox;
  readonly #watcher: Watcher;
  readonly #checking = pLimit(1);
  readonly #delivering = pLimit(1);
  #checkedAtMs = 0;
  #isWoken = false;

  constructor(ctx: DurableObjectState, runtime: Runtime, plan: CyclePlan, config: ConfigWithAlerts) {
    super(ctx, runtime, plan);
    this.#outbox = new Outbox(runtime, ctx.storage.kv, webhookVariables(config));
    this.#watcher = new Watcher(runtime, ctx.storage.kv, alertsOf(config), this.#outbox);
  }

  async wakeAlerts(): Promise<boolean> {
    if (!this.#isWoken) {
      this.#isWoken = true;
      await this.#schedule();
    }
    const { records } = this.#watcher;
    return records.length === 0 || records.some(({ state }) => state === "stale");
  }

  async alertReports(): Promise<AlertReport[]> {
    // A Worker that was started for one command finds its sources as they were left, which is no news for a webhook.
    if (isOnDemand(this.env)) return this.#reports((await this.#watcher.judge(false)).records);
    const wasDueAtMs = this.#dueAtMs;
    await this.#checking(() => this.#watcher.check(false));
    if (this.#dueAtMs < wasDueAtMs) await this.#schedule();
    return this.#reports();
  }

  async flushAlerts(): Promise<{ problems: string[]; undelivered: number }> {
    await this.#work(true);
    const named = this.#watcher.records.map(({ rule }) => rule.webhookVar);
    const webhooks = union(named, this.#outbox.waitingFor).map((variable) => this.#outbox.status(variable));
    const problems = uniq(webhooks.flatMap(({ deliveryError }) => deliveryError ?? []));
    return { problems, undelivered: sumBy(webhooks, ({ undelivered }) => undelivered) };
  }

  async exportAlerts(): Promise<SavedAlerts | undefined> {
    const { kv } = this.ctx.storage;
    const [records, undelivered] = [this.#watcher.records, this.#outbox.messages()];
    if (records.length + undelivered.length === 0) return undefined;
    const origin = kv.get<string>(ORIGIN_KEY) ?? crypto.randomUUID();
    kv.put(ORIGIN_KEY, origin);
    return { origin, records, undelivered };
  }

  async importAlerts({ origin, records, undelivered }: SavedAlerts): Promise<void> {
    // The deployment that a backup was made of knows what it has sent since.
    if (origin === this.ctx.storage.kv.get(ORIGIN_KEY)) return;
    await this.#checking(() => {
      this.#watcher.adopt(records);
      for (const { variable, body } of undelivered) this.#outbox.add(variable, body);
    });
    await this.#schedule();
  }

  override async alarm(): Promise<void> {
    if (!this.ctx.storage.kv.get(ROLE_KEY)) await super.alarm();
    else if (!isOnDemand(this.env)) await this.#work(false);
  }

  #reports(records = this.#watcher.records): AlertReport[] {
    return records.map((one) => ({
      ...describeAlert(one),
      ...this.#outbox.status(one.rule.webhookVar),
    }));
  }

  async #work(isCycle: boolean): Promise<void> {
    this.#isWoken = false;
    this.#checkedAtMs = Date.now();
    await this.#checking(() => this.#watcher.check(isCycle));
    await this.#delivering(() => this.#outbox.deliver(isCycle));
    await this.#schedule();
  }

  get #dueAtMs(): number {
    const idle = this.#watcher.records.length === 0;
    const checkAtMs = idle ? Infinity : Math.min(this.#watcher.dueAt * 1000, this.#checkedAtMs + MAX_SLEEP_MS);
    return this.#isWoken ? 0 : Math.min(checkAtMs, this.#outbox.dueAtMs);
  }

  /** A Worker that was started for one command sends only in a cycle. */
  async #schedule(): Promise<void> {
    const { storage } = this.ctx;
    if (isOnDemand(this.env) || this.#dueAtMs === Infinity) return;
    if (!storage.kv.get(ROLE_KEY)) storage.kv.put(ROLE_KEY, true);
    await setAlarm(storage, Math.max(this.#dueAtMs, this.#checkedAtMs + MIN_SLEEP_MS));
  }
}

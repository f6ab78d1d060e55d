import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { expect } from "vitest";
import { cloud } from "../support/cloud.ts";
import { tickUntilIdle, untilIdle } from "./cycles.ts";
import { Operator } from "./operator.ts";
import { Platform } from "./replay/platform.ts";
import { Saboteur } from "./saboteur.ts";
import { randomFrom, scheduleOf } from "./schedule.ts";
import { Upstream } from "./upstream.ts";

/** An endpoint whose quota was spent is left alone for hours. */
const MAX_HOURS_TO_RECOVER = 8;

/**
 * One seed: its faults, the promises checked all the while, and then recovery by cron alone.
 * What happened is added to `tally`, and each operation up to the end of the recovery to `trace`.
 */
export function soak(seed, world, { tally = {}, trace = [] } = {}) {
  return Platform.run(seed, trace, async (platform) => {
    function count(kind) {
      tally[kind] = (tally[kind] ?? 0) + 1;
      platform.timeline.note(`# ${kind}`);
    }
    const { plan, rounds } = scheduleOf(seed, world);
    const subject = await platform.deploy(() => world.start({ plan, platform, count, random: randomFrom(-seed) }));
    const run = new Run(platform, subject, count);
    platform.seedRandomness();
    await platform.observe(() => subject.worker.post("/admin/migrate"));
    for (const round of rounds) await run.play(round);
    await run.endFaults();
    await run.recover();
    await subject.settle?.(run);

    // A publication that is cut short and begun again within the second may meet R2's limit, as one more fault.
    cloud.refusals = cloud.refusals.filter((refusal) => !refusal.includes("same object"));
    platform.timeline.trace = [];
    await platform.observe(() => subject.expectClean());
    count(`${world.name} seed`);
  });
}

class Run {
  #platform;
  #subject;
  #worker;
  #count;
  #saboteur;
  #operator;
  #upstream;
  #rewindDatabase;
  #wasRewound = false;
  #hasTwins = false;

  constructor(platform, subject, count) {
    this.#platform = platform;
    this.#subject = subject;
    this.#worker = subject.worker;
    this.#count = count;
    this.#saboteur = new Saboteur(platform, count);
    this.#operator = new Operator(subject.worker, count);
    this.#upstream = new Upstream(platform, subject.nodes, count);
  }

  async play(round) {
    const [platform, worker] = [this.#platform, this.#worker];
    platform.timeline.note(`# round ${JSON.stringify(round)}`);
    if (round.copyDatabase)
      this.#rewindDatabase = await platform.timeline.perform("copy", () => worker.backUp({ withSchema: true }));
    if (round.change?.restart === true) await this.#changeConfig(round.change);
    platform.leap(round.leap);
    if (round.change?.restart === false) await this.#changeConfig(round.change);
    for (const [node, fault] of round.upstream) await this.#upstream.set(node, fault);
    await this.#subject.grow?.();
    this.#saboteur.changed = { store: true, bucket: true };
    await this.#check();

    this.#saboteur.arm(round.mishaps);
    if (round.ticks !== 1) this.#count(round.ticks ? "doubled tick" : "skipped tick");
    // Not waited for, so that what strikes during a tick is carried out at once.
    for (let tick = 0; tick < round.ticks; tick++) worker.cron().catch(() => {});
    if (round.twin) await this.#startTwins();
    if (round.backup) this.#operator.backUp();
    if (round.restore) this.#operator.restore();
    this.#wasRewound ||= round.restore;
    await this.pass(round.span / 2);
    if (round.loseAlarms && platform.alarms.loseAll() > 0) this.#count("lost alarm");
    await this.pass(round.span / 2);
    if (round.resetAtEnd) await this.#carryOut("reset");
  }

  /** Lets the Worker work, and checks the promises whenever what it has stored has changed. */
  pass = async (seconds) => {
    const { timeline } = this.#platform;
    for (const end = timeline.elapsed + seconds * 1000; end - timeline.elapsed > 0.001; ) {
      for (const kind of await this.#saboteur.watch(end - timeline.elapsed)) await this.#carryOut(kind);
      await this.#check();
    }
  };

  async endFaults() {
    this.#saboteur.arm([]);
    await this.#upstream.mend();
    await this.pass(0.01);
    await this.#retireOldInstances();
    await untilIdle(this.#operator, this.pass);
    await this.#operator.finishInterruptedRestore();
    await untilIdle(this.#operator, this.pass);
    await this.#operator.leave();
  }

  /** Only cron runs, until a whole cycle that began after the faults has gone well. */
  async recover() {
    for (let hours = 0; ; hours++) {
      await this.#subject.nextHour();
      const startedAt = Math.floor(Date.now() / 1000);
      const cycle = await tickUntilIdle(this.#worker, this.pass);
      if (cycle.ok && cycle.startedAt >= startedAt) return;
      const errors = cycle.steps.filter(({ ok }) => !ok).map(({ name, error }) => `${name}: ${error}`);
      expect(hours, `hours until a cycle goes well (${errors.join("; ")})`).toBeLessThan(MAX_HOURS_TO_RECOVER);
      await this.#operator.answer(errors, this.pass);
    }
  }

  async #check() {
    const { changed } = this.#saboteur;
    if (!changed.store && !changed.bucket) return;
    this.#saboteur.changed = { store: false, bucket: false };
    await this.#platform.observe(() => this.#subject.checkPromises(changed, { wasRewound: this.#wasRewound }));
    this.#count("check");
  }

  async #carryOut(kind) {
    if (kind === "reset") {
      await this.#worker.kill();
    } else if (kind === "rewound database") {
      await this.#platform.timeline.perform(kind, this.#rewindDatabase);
      this.#wasRewound = true;
      this.#saboteur.changed.store = true;
    } else {
      return this.#subject.strike(kind);
    }
    this.#count(kind);
  }

  async #changeConfig(change) {
    await this.#subject.changeConfig(change);
    this.#count(change.restart ? "deploy" : "deploy that leaves the objects on old code");
  }

  /** A second live instance of each source's object, which knows nothing of the first. */
  async #startTwins() {
    for (const { id } of this.#worker.config.sources)
      await this.#platform.object(env.SOURCES, `twin of ${id}`).wake(id);
    this.#hasTwins = true;
    this.#count("second instance");
  }

  /** A replaced instance ends at last, and a deploy reaches every object. */
  async #retireOldInstances() {
    await this.#worker.kill();
    for (const { id } of this.#hasTwins ? this.#worker.config.sources : []) {
      const twin = env.SOURCES.getByName(`twin of ${id}`);
      const retire = () => runInDurableObject(twin, (_, { storage }) => storage.kv.delete("source"));
      await this.#platform.timeline.perform("retire", retire);
    }
  }
}

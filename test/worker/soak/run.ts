import { listDurableObjectIds, runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { mapValues } from "es-toolkit";
import { expect } from "vitest";
import { cloud } from "../support/cloud.ts";
import { advance } from "../support/deployment.ts";
import { Saboteur } from "./saboteur.ts";
import { randomFrom, scheduleOf } from "./schedule.ts";

const QUIET_MS = 25;
const MAX_ROUND_MS = 400;
const MAX_LOOKS = 50;
/** An endpoint whose quota was spent is left alone for hours. */
const MAX_HOURS_TO_RECOVER = 8;

/** One seed: its faults, the promises checked all the while, and then recovery by cron alone. */
export async function soak(seed, world, tally) {
  const { plan, changes, rounds } = scheduleOf(seed, world);
  const run = await world.start(plan, randomFrom(-seed));
  const { worker, nodes } = run;
  const saboteur = new Saboteur(worker, tally);
  const patches = {};

  async function setUpstream(name, patch) {
    await nodes[name].set({ ...mapValues(patches[name] ?? {}, () => null), ...patch });
    patches[name] = patch;
    if (Object.keys(patch).length > 0) saboteur.count("upstream fault");
  }

  async function check() {
    saboteur.changed = false;
    saboteur.asking = true;
    await run.checkPromises();
    saboteur.asking = false;
    saboteur.count("check");
  }

  /** Lets the Worker work until it falls quiet, and checks the promises whenever what it has stored has changed. */
  async function watch() {
    const startedMs = performance.now();
    saboteur.lastSeenMs = startedMs;
    do {
      await scheduler.wait(5);
      await saboteur.serve();
      if (saboteur.changed) await check();
    } while (performance.now() - saboteur.lastSeenMs < QUIET_MS && performance.now() - startedMs < MAX_ROUND_MS);
    await saboteur.serve();
  }

  async function changeConfig(change) {
    await run.changeConfig(change);
    saboteur.count("config change");
  }

  await worker.post("/admin/migrate");
  for (const round of rounds) {
    if (round.backUp) await saboteur.backUp();
    if (round.change?.restart === true) await changeConfig(round.change);
    await advance(round.seconds);
    if (round.change?.restart === false) await changeConfig(round.change);
    await run.grow?.();
    for (const [name, patch] of round.upstream) await setUpstream(name, patch);
    await check();
    saboteur.arm(round.mishaps);
    if (round.ticks !== 1) saboteur.count(round.ticks ? "doubled tick" : "skipped tick");
    await Promise.allSettled(Array.from({ length: round.ticks }, () => worker.cron()));
    if (round.twin) await startTwins(worker, saboteur);
    if (round.loseAlarms) await loseAlarms(saboteur);
    await (round.ticks > 0 && !round.resetAnywhere ? watchWork(run, watch) : watch());
    if (round.resetAnywhere) await worker.kill().then(() => saboteur.count("reset"));
  }

  saboteur.arm([]);
  for (const name of Object.keys(nodes)) await setUpstream(name, {});
  await watch();
  await retireTwins(worker);
  await recover(worker, run, watch);

  // A publication that is cut short and begun again within the second may meet R2's limit, as one more fault.
  cloud.refusals = cloud.refusals.filter((refusal) => !refusal.includes("same object"));
  await run.expectClean({ changed: changes });
}

/** A source that waits for its node seems quiet, and the clock and the faults must not run away from it. */
async function watchWork(run, watch) {
  await watch();
  for (let looks = 0; looks < MAX_LOOKS && (await run.isAtWork?.()); looks++) await watch();
}

/** A second live instance of each source's object, which knows nothing of the first. */
async function startTwins(worker, saboteur) {
  for (const { id } of worker.config.sources) await env.SOURCES.getByName(`twin of ${id}`).wake(id);
  saboteur.count("second instance");
}

/** A replaced instance ends at last, and a deploy reaches every object. */
async function retireTwins(worker) {
  await worker.kill();
  for (const { id } of worker.config.sources) {
    await runInDurableObject(env.SOURCES.getByName(`twin of ${id}`), (_, { storage }) => storage.kv.delete("source"));
  }
  await worker.kill();
}

async function loseAlarms(saboteur) {
  for (const namespace of [env.SOURCES, env.COORDINATOR]) {
    for (const id of await listDurableObjectIds(namespace)) {
      await runInDurableObject(namespace.get(id), (_, { storage }) => storage.deleteAlarm());
    }
  }
  saboteur.count("lost alarm");
}

/** Only cron runs, until a whole cycle that began after the faults has gone well. */
async function recover(worker, run, watch) {
  for (let hours = 0; ; hours++) {
    await run.nextHour();
    const startedAt = Math.floor(Date.now() / 1000);
    let cycle = null;
    for (let ticks = 0; !cycle; ticks++) {
      expect(ticks, "ticks until a cycle ends").toBeLessThan(70);
      await worker.cron();
      await watchWork(run, watch);
      const scheduled = await worker.schedulerState();
      if (!scheduled.cycle && scheduled.queued.length === 0) cycle = scheduled.recent[0];
      else await advance(2 + ticks);
      // After a reset workerd retries the alarm by the real clock, seconds later.
      await scheduler.wait(Math.max(0, ticks - 10) * 10);
    }
    if (cycle.ok && cycle.startedAt >= startedAt) return;
    expect(hours, JSON.stringify(cycle)).toBeLessThan(MAX_HOURS_TO_RECOVER);
  }
}

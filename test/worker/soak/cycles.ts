// Waits, in virtual time, for work that was asked for.
import { expect } from "vitest";
import { ADMIN } from "../support/deployment.ts";

const MAX_SECONDS = 3_600;

/** `pass` lets so many seconds go by. */
async function until(what, check, pass) {
  for (let waited = 0, seconds = 0.5; ; waited += seconds, seconds = Math.min(60, 1.2 * seconds)) {
    expect(waited, `seconds until ${what}`).toBeLessThan(MAX_SECONDS);
    await pass(seconds);
    const result = await check();
    if (result) return result;
  }
}

const sleep = (seconds) => scheduler.wait(seconds * 1000);

/** Gives the cycle's entry in the run log. */
export async function runCycle(worker, request = {}, pass = sleep) {
  const { cycle } = await (await worker.post("/admin/run", request)).json();
  const ended = async () => (await worker.schedulerState()).recent.find(({ number }) => number === cycle);
  return until("a cycle ends", ended, pass);
}

/** Indexes and archives on a deployment that meets no fault. */
export async function runCleanCycle(worker) {
  const { steps } = await runCycle(worker, { steps: ["index", "archive"] });
  expect(
    steps.map(({ error }) => error),
    "the errors of the clean run",
  ).toEqual([null, null]);
}

export async function runCommand(worker, command, pass) {
  const path = `/admin/sources/${worker.config.sources[0].id}`;
  const { run, error } = await (await worker.post(`${path}/commands`, { command })).json();
  expect(error).toBeUndefined();
  await until(
    `the ${command.name} ends`,
    async () => (await worker.json(path, { headers: ADMIN })).runsSettled >= run,
    pass,
  );
}

/** Ticks each minute, as cron does, until no cycle is under way or queued. Gives the last one's entry. */
export async function tickUntilIdle(worker, pass) {
  let tickedAtMs = -Infinity;
  async function tickAndPass(seconds) {
    if (Date.now() - tickedAtMs >= 60_000) {
      tickedAtMs = Date.now();
      await worker.cron();
    }
    await pass(seconds);
  }
  async function lastCycle() {
    const { cycle, queued, recent } = await worker.schedulerState();
    return !cycle && queued.length === 0 && recent[0];
  }
  return until("a cycle ends", lastCycle, tickAndPass);
}

export const untilIdle = (operator, pass) => until("the operator's commands end", () => !operator.isBusy, pass);

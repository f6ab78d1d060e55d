import {
  abortAllDurableObjects,
  createExecutionContext,
  createScheduledController,
  listDurableObjectIds,
  reset,
  runInDurableObject,
} from "cloudflare:test";
import { env } from "cloudflare:workers";
import { mapValues, pickBy } from "es-toolkit";
import { inject } from "vitest";
import { simulator } from "../../../src/sim/client.ts";
import { createWorker } from "../../../src/worker.ts";
import { alarms } from "./alarms.ts";
import { clock } from "./clock.ts";
import { cloud } from "./cloud.ts";
import { backUp, query, storeOption, storeVariables, tableNames, wipePostgres } from "./database.ts";
import { deployed } from "./entry.ts";
import { resetStoreHooks } from "./store.ts";
import { watchedD1, watchedNamespace, watchedR2 } from "./watched.ts";

export const ADMIN = { Authorization: "Bearer the-admin-token" };

export const networks = simulator(inject("simulatorUrl"));

const namespaces = pickBy(env, (binding) => binding?.constructor?.name === "DurableObjectNamespace");

/** The simulated nodes that follow the tests' clock. */
const followers = [];

/** Whether the test under way has deployed, and so may have stored something. */
let hasDeployed = false;

let testsEnded = 0;

export async function endTest() {
  testsEnded += 1;
  followers.length = 0;
  hasDeployed = false;
  resetStoreHooks();
  await wipe();
  cloud.begin(inject("plan"));
}

/** `reset` deletes only the objects that are running, D1's and R2's among them, so each is started first. */
async function wipeCloudflare() {
  const starts = Object.values(namespaces).map(async (namespace) => {
    const ids = await listDurableObjectIds(namespace);
    await Promise.allSettled(ids.map((id) => runInDurableObject(namespace.get(id), () => {})));
  });
  await Promise.allSettled([env.DB.prepare("SELECT 1").run(), env.FILES.head("any"), ...starts]);
  await reset();
  alarms.forget();
}

async function wipe() {
  await wipeCloudflare();
  await wipePostgres();
}

export async function followingClock(node) {
  followers.push(node);
  await node.set({ clockOffsetSeconds: clock.offsetMs / 1000 });
  return node;
}

export async function advance(seconds) {
  clock.advance(seconds);
  await Promise.all(followers.map((node) => node.set({ clockOffsetSeconds: clock.offsetMs / 1000 })));
}

/** Waits for something to come true, and gives what it came to. */
export async function until(check, maxSeconds = 100, pause = () => scheduler.wait(20)) {
  const test = testsEnded;
  for (const deadline = performance.now() + maxSeconds * 1000; performance.now() < deadline; await pause()) {
    // A wait that its test has left behind must not reach into the next test.
    if (test !== testsEnded) return new Promise(() => {});
    const result = await check();
    if (result) return result;
  }
  throw new Error(`It never came true: ${check}`);
}

/** As `until`, for what an alarm brings about. While every object sleeps for a few seconds, the clock skips them. */
export function untilByAlarm(check) {
  let seen = alarms.ended;
  const test = testsEnded;
  return until(check, 100, async () => {
    for (let turn = 0; turn < 40 && alarms.ended === seen; turn++) {
      await scheduler.wait(Math.min(4 + turn, 20));
      const seconds = test === testsEnded && alarms.ended === seen ? alarms.idleSeconds() : 0;
      if (seconds === 0) continue;
      await advance(seconds);
      await alarms.bringForward(seconds);
    }
    seen = alarms.ended;
  });
}

/** A Worker on empty storage. Nothing runs until a test calls `cron` or `cycle`. */
export async function deploy(config, variables = {}) {
  if (hasDeployed) await wipe();
  hasDeployed = true;
  const deployment = new Deployment();
  await deployment.redeploy(config, variables);
  cloud.begin(deployment.variables.CLOUDFLARE_PLAN);
  return deployment;
}

class Deployment {
  /** It sees the transactions of Postgres too, in a run on that. */
  d1 = watchedD1(env.DB);
  r2 = watchedR2(env.FILES);
  store = resetStoreHooks();
  variables = {
    ADMIN_TOKEN: "the-admin-token",
    LOG_LEVEL: "error",
    CLOUDFLARE_PLAN: inject("plan"),
    ...storeVariables,
  };

  /** New code or variables on the same storage. The objects restart, as they do in a deploy. */
  async redeploy(config, variables = {}, { restart = true } = {}) {
    if (restart) await this.kill();
    this.config = config;
    this.variables = { ...this.variables, ...variables };
    deployed.worker = createWorker({ store: storeOption(), ...config });
    const objects = mapValues(namespaces, watchedNamespace);
    deployed.env = { ...env, ...objects, DB: this.d1.binding, FILES: this.r2.binding, ...this.variables };
    // Uploaded by the tests' clock, and only if `wrangler.toml` has the binding.
    deployed.env.CF_VERSION_METADATA &&= { ...env.CF_VERSION_METADATA, timestamp: new Date(Date.now()).toISOString() };
  }

  /** Ends every object wherever it is. */
  kill() {
    return abortAllDurableObjects();
  }

  /** As a local Worker that is given a new state folder. */
  loseAllButPostgres = wipeCloudflare;

  async fetch(path, init) {
    const request = new Request(`http://tidemark.test${path}`, init);
    const response = await cloud.invoke(() =>
      deployed.worker.handler.fetch(request, deployed.env, createExecutionContext()),
    );
    cloud.answered(response, path);
    return response;
  }

  async json(path, init) {
    return (await this.fetch(path, init)).json();
  }

  /** A source's entry in /health, and the status that came with it. */
  async health(source = this.config.sources[0].id) {
    const response = await this.fetch(`/health/${source}`);
    return { status: response.status, ...(await response.json()).sources[0] };
  }

  cron() {
    return cloud.invoke(() => deployed.worker.handler.scheduled(createScheduledController(), deployed.env));
  }

  schedulerState() {
    return env.COORDINATOR.getByName("coordinator").schedulerState();
  }

  /** Runs a whole cycle, and gives its entry in the run log. */
  async cycle(request = {}) {
    // Spares the wait between two writes of the manifest.
    await advance(2);
    const { cycle } = await (await this.post("/admin/run", request)).json();
    return untilByAlarm(async () => (await this.schedulerState()).recent.find(({ number }) => number === cycle));
  }

  post(path, body) {
    const headers = { ...ADMIN, "Content-Type": "application/json" };
    return this.fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  }

  /** Gives an operator's command, and waits until the source has come to rest. Throws what a refusal says. */
  async command(command, source = this.config.sources[0].id, scope = undefined) {
    const { run, error } = await (await this.post(`/admin/sources/${source}/commands`, { command, scope })).json();
    if (error) throw new Error(error.message);
    await untilByAlarm(
      async () => (await this.json(`/admin/sources/${source}`, { headers: ADMIN })).runsSettled >= run,
    );
  }

  /** Runs cycles until /health is 200, as the hours would. */
  async cycleUntilHealthy(most = 6) {
    for (let cycles = 0; cycles < most; cycles++) if ((await this.cycle()).ok) return;
    throw new Error(`Still unhealthy: ${JSON.stringify(await this.schedulerState())}`);
  }

  // Straight from the database, past the counters.
  query = query;
  tableNames = tableNames;
  backUp = backUp;
}

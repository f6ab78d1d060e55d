// Runs once, in Node, before the suites: starts the outside networks that the Worker reaches over loopback.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { spawnSimulator } from "../../../src/sim/process.ts";

const READINGS = new URL("../../../../shared/data/loop-mainnet/", import.meta.url);

function recordedReadings() {
  if (!existsSync(READINGS)) {
    console.warn("Notice: ../shared/data/loop-mainnet is absent, so the replay of real readings is skipped.");
    return null;
  }
  const names = readdirSync(READINGS).filter((name) => name.endsWith(".csv"));
  return Object.fromEntries(names.map((name) => [name, readFileSync(new URL(name, READINGS), "utf8")]));
}

export default async function setup(project) {
  const simulator = await spawnSimulator();
  project.provide("simulatorUrl", simulator.url);
  project.provide("plan", process.env.TEST_PLAN ?? "paid");
  project.provide("soakSeeds", process.env.SOAK_SEEDS ?? null);
  project.provide("recordFormat", process.env.RECORD_FORMAT ?? null);
  project.provide("loopReadings", recordedReadings());
  return simulator.close;
}

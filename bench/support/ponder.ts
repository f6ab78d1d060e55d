import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { scratchDirectory } from "./scratch.ts";

const INSTALLED = join(import.meta.dirname, "../ponder");

/** Runs a project in `bench/ponder` until it has stored everything in the schema `bench`, and gives its log. */
export async function runPonder(project: string, job: object, databaseUrl: string): Promise<string> {
  const program = join(INSTALLED, "node_modules/ponder/dist/esm/bin/ponder.js");
  if (!existsSync(program)) execFileSync("npm", ["ci"], { cwd: INSTALLED, stdio: ["ignore", 2, 2] });
  const jobFile = join(scratchDirectory(), "job.json");
  writeFileSync(jobFile, JSON.stringify(job));

  const ponder = spawn(process.execPath, [program, "start", "--schema=bench", "--hostname=127.0.0.1", "--port=0"], {
    cwd: join(INSTALLED, project),
    env: { ...process.env, DATABASE_URL: databaseUrl, JOB_FILE: jobFile, PONDER_TELEMETRY_DISABLED: "true" },
    stdio: ["ignore", "pipe", "inherit"],
    timeout: 180_000,
  });
  process.once("exit", () => ponder.kill());
  const exited = once(ponder, "exit");
  let log = "";
  let finished = false;
  for await (const line of createInterface(ponder.stdout)) {
    log += `${line}\n`;
    if (line.includes("Completed backfill indexing across all chains")) finished = ponder.kill();
  }
  await exited;
  if (!finished) throw new Error(`Ponder did not finish:\n${log}`);
  return log;
}

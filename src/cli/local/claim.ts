import { mkdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { setTimeout as sleep } from "node:timers/promises";
import { UsageError } from "../errors.ts";
import { printError } from "../output.ts";
import { readStateFile, writeStateFile } from "./state-file.ts";

// Two workerd processes on one state folder would each run every source. So one process holds the folder, and
// says in a file there how the others can reach its Worker.

export interface Holder {
  pid: number;
  url: string;
  token: string;
  config: string;
  /** The files that the Worker was built from. */
  inputs?: string[];
  builtAtMs: number;
  simulated: boolean;
  workerdPid: number | undefined;
  onDemand: boolean | undefined;
  /** The Worker is ending its last step, and takes no more work. */
  stopping?: boolean;
}

export interface Claim {
  state: string;
  announce(holder: Holder): void;
}

/** A file that was saved after the holder's Worker was built from it, if there is one. */
export function changedInput({ inputs = [], builtAtMs }: Holder): string | undefined {
  return inputs.find((file) => (statSync(file, { throwIfNoEntry: false })?.ctimeMs ?? 0) > builtAtMs);
}

const SQLITE_BUSY = 5;

/** SQLite's is the only file lock that Node offers. The system releases it however the process ends. */
function tryToLock(lock: DatabaseSync): boolean {
  try {
    lock.exec("PRAGMA journal_mode = OFF; BEGIN IMMEDIATE");
    return true;
  } catch (error) {
    if ((error as { errcode?: number }).errcode === SQLITE_BUSY) return false;
    throw error;
  }
}

/**
 * A holder that was killed outright leaves its workerd running. The recorded pid may belong to another process by now,
 * so it is killed only if a Worker at the recorded address still accepts the recorded token.
 */
async function endOrphan({ url, token, workerdPid }: Holder): Promise<void> {
  const request = { headers: { Authorization: `Bearer ${token}` }, signal: AbortSignal.timeout(60_000) };
  const reply = await fetch(`${url}/admin/cycles/0`, request).then((response) => response.text(), String);
  if (workerdPid && reply.startsWith('{"error":{"code":"not_found"')) process.kill(workerdPid, "SIGKILL");
}

function openLock(state: string): DatabaseSync {
  try {
    if (mkdirSync(state, { recursive: true })) writeFileSync(join(state, ".gitignore"), "*\n");
    return new DatabaseSync(join(state, "lock"));
  } catch (error) {
    throw new UsageError(
      `--state is ${JSON.stringify(state)}, which is no folder to write in. ${(error as Error).message}`,
    );
  }
}

/**
 * Takes the state folder until this process ends, or gives the process that holds it. If that is a one-off command,
 * this waits for the command to end, unless `joinCommands` allows sharing its Worker.
 */
export async function claimState(state: string, joinCommands: boolean): Promise<{ claim: Claim } | { holder: Holder }> {
  const lock = openLock(state);
  const file = join(state, "instance.json");
  for (let hasSaid = false; !tryToLock(lock); await sleep(100)) {
    const holder = readStateFile<Holder>(file);
    if (!holder) continue;
    if (!holder.stopping && (joinCommands || !holder.onDemand)) return { holder };
    if (!hasSaid) printError(`Waiting for another tidemark command (process ${holder.pid}) to end.`);
    hasSaid = true;
  }

  const announce = (holder: Holder) => writeStateFile(file, holder);
  const earlier = readStateFile<Holder>(file);
  if (earlier) {
    announce({ ...earlier, stopping: true });
    await endOrphan(earlier);
    rmSync(file);
  }
  process.once("exit", () => {
    rmSync(file, { force: true });
    lock.close();
  });
  return { claim: { state, announce } };
}

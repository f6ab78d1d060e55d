import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { setTimeout as sleep } from "node:timers/promises";
import { UsageError } from "../errors.ts";
import { printError } from "../output.ts";
import { readNote, writeNote } from "./note.ts";

// Two workerd processes on one state folder would each run every source. So one process holds the folder, and
// says in a file there how the others can reach its Worker.

export interface Holder {
  pid: number;
  url: string;
  token: string;
  config: string;
  simulated: boolean;
  workerdPid: number | undefined;
  onDemand: boolean | undefined;
  /** It is ending its last step, and takes no more work. */
  stopping?: boolean;
}

export interface Claim {
  state: string;
  announce(holder: Holder): void;
}

const SQLITE_BUSY = 5;

/** Node has no file lock but SQLite's. The system lifts it however this process ends, so it cannot go stale. */
function tryToLock(lock: DatabaseSync): boolean {
  try {
    lock.exec("PRAGMA journal_mode = OFF; BEGIN IMMEDIATE");
    return true;
  } catch (error) {
    if ((error as { errcode?: number }).errcode === SQLITE_BUSY) return false;
    throw error;
  }
}

/** A holder that was killed outright leaves its workerd running. Its pid may be another's by now, but not its token. */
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

/** Takes the state folder until this process ends, or finds who has it. Another command's turn is waited out. */
export async function claimState(state: string, joinCommands: boolean): Promise<{ claim: Claim } | { holder: Holder }> {
  const lock = openLock(state);
  const file = join(state, "instance.json");
  for (let hasSaid = false; !tryToLock(lock); await sleep(100)) {
    const holder = readNote<Holder>(file);
    if (!holder) continue;
    if (!holder.stopping && (joinCommands || !holder.onDemand)) return { holder };
    if (!hasSaid) printError(`Waiting for another tidemark command (process ${holder.pid}) to end.`);
    hasSaid = true;
  }

  const announce = (holder: Holder) => writeNote(file, holder);
  const earlier = readNote<Holder>(file);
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

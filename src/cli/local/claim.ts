import { randomBytes } from "node:crypto";
import { linkSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { uptime } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { UsageError } from "../errors.ts";
import { printError } from "../output.ts";

// Two workerd processes on one state folder would each run every source. So one process holds the folder, and
// says in a file there how the others can reach its Worker.

export interface Holder {
  pid: number;
  /** Unlike the pid, this is never used again, not even in a restarted container. */
  id: string;
  sinceMs: number;
  /** The rest is absent while it starts. */
  url?: string;
  token?: string;
  config?: string;
  simulated?: boolean;
  onDemand?: boolean;
  workerdPid?: number;
}

export interface Claim {
  state: string;
  announce(news: Omit<Holder, "pid" | "id" | "sinceMs">): void;
}

/** A holder that is this long in starting is some other process, which was given a dead one's pid. */
const LONGEST_START_MS = 120_000;

function read(file: string): Holder | null {
  try {
    return JSON.parse(readFileSync(file, "utf8"));
  } catch {
    return null;
  }
}

function signal(pid: number, name: 0 | "SIGKILL"): boolean {
  try {
    return process.kill(pid, name);
  } catch {
    return false;
  }
}

/** Whether the Worker at the holder's address is the holder's: only that one knows the token. */
async function answers({ url, token }: Holder): Promise<"ours" | "busy" | "gone"> {
  if (!url) return "gone";
  const request = { headers: { Authorization: `Bearer ${token}` }, signal: AbortSignal.timeout(10_000) };
  return fetch(`${url}/admin/cycles/0`, request).then(
    async (response) => ((await response.text()).startsWith('{"error":{"code":"not_found"') ? "ours" : "gone"),
    (error: Error) => (error.name === "TimeoutError" ? "busy" : "gone"),
  );
}

async function standingOf(holder: Holder): Promise<"serving" | "starting" | "dead"> {
  // Its pids mean nothing after a reboot.
  if (holder.sinceMs < Date.now() - uptime() * 1000) return "dead";
  const isAlive = holder.pid !== process.pid && signal(holder.pid, 0);
  if (isAlive && !holder.url) return Date.now() - holder.sinceMs < LONGEST_START_MS ? "starting" : "dead";
  const answer = await answers(holder);
  if (isAlive && answer !== "gone") return "serving";
  // A holder that was killed outright leaves its workerd running.
  if (answer === "ours" && holder.workerdPid) signal(holder.workerdPid, "SIGKILL");
  return "dead";
}

function makeFolder(state: string): void {
  try {
    if (mkdirSync(state, { recursive: true })) writeFileSync(join(state, ".gitignore"), "*\n");
  } catch (error) {
    throw new UsageError(`--state is ${JSON.stringify(state)}, which cannot be a folder. ${(error as Error).message}`);
  }
}

function tryToClaim(state: string, file: string): Claim | null {
  const self = { pid: process.pid, id: randomBytes(8).toString("hex") };
  const draft = `${file}.${self.id}`;
  const write = (news: object) =>
    writeFileSync(draft, JSON.stringify({ ...self, sinceMs: Date.now(), ...news }), { mode: 0o600 });
  write({});
  try {
    // Fails if the file exists, and nobody sees it half written.
    linkSync(draft, file);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EEXIST") return null;
    throw error;
  } finally {
    rmSync(draft);
  }
  process.once("exit", () => read(file)?.id === self.id && rmSync(file));
  return {
    state,
    announce(news) {
      write(news);
      renameSync(draft, file);
    },
  };
}

/** Takes the state folder until this process ends, or finds who has it. Another command's turn is waited out. */
export async function claimState(state: string, joinCommands: boolean): Promise<{ claim: Claim } | { holder: Holder }> {
  makeFolder(state);
  const file = join(state, "instance.json");
  for (let hasSaid = false; ; await sleep(100)) {
    const claim = tryToClaim(state, file);
    if (claim) return { claim };
    const holder = read(file);
    const standing = holder ? await standingOf(holder) : "dead";
    if (standing === "dead" && JSON.stringify(read(file)) === JSON.stringify(holder)) rmSync(file, { force: true });
    if (!holder || standing !== "serving") continue;
    if (joinCommands || !holder.onDemand) return { holder };
    if (!hasSaid) printError(`Waiting for another tidemark command (process ${holder.pid}) to end.`);
    hasSaid = true;
  }
}

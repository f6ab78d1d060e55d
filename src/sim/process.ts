import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import type { Simulator } from "./server.ts";

/** Runs the simulator in a process of its own, so that it competes with nobody's event loop. */
export async function spawnSimulator(): Promise<Simulator> {
  const main = fileURLToPath(import.meta.url.replace(/process(\.[jt]s)$/, "main$1"));
  const child = spawn(process.execPath, [main], { stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(child, "exit");
  const failed = exited.then(() => Promise.reject(new Error("The simulator did not start.")));
  const [url] = await Promise.race([once(createInterface(child.stdout), "line"), failed]);
  return {
    url,
    async close() {
      child.stdin.end();
      await exited;
    },
  };
}

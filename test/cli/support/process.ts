import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { afterAll, vi } from "vitest";
import { command } from "./in-process.ts";

export const ROOT = resolve(import.meta.dirname, "../../..");

const folders = [];
const running = new Set();

afterAll(async () => {
  await Promise.all([...running].map((started) => started.killGroup()));
  for (const folder of folders) rmSync(folder, { recursive: true, force: true });
});

export function scratch() {
  folders.push(mkdtempSync(join(tmpdir(), "tidemark-test-")));
  return folders.at(-1);
}

export const until = (condition) => vi.waitUntil(condition, { timeout: 100_000, interval: 100 });

/** A process in a group of its own, which sees none of the developer's settings. */
export function launch(command, args, { cwd = ROOT, env } = {}) {
  const { PATH, HOME } = process.env;
  const child = spawn(command, args, {
    cwd,
    detached: true,
    env: { PATH, HOME, WRANGLER_SEND_METRICS: "false", ...env },
  });
  const output = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"])
    child[stream].setEncoding("utf8").on("data", (text) => (output[stream] += text));
  const ended = once(child, "close").then(([code]) => {
    running.delete(started);
    return { code, ...output };
  });
  const started = {
    child,
    output,
    ended,
    /** The first match in what it prints, once there is one. */
    printed: (pattern) =>
      until(() => {
        const match = pattern.exec(output.stdout + output.stderr);
        if (!match && !running.has(started))
          throw new Error(`It ended without ${pattern}:\n${output.stdout}${output.stderr}`);
        return match;
      }),
    killGroup(signal = "SIGKILL") {
      process.kill(-child.pid, signal);
      return ended;
    },
  };
  running.add(started);
  return started;
}

export const start = (args, options) => launch(process.execPath, [join(ROOT, "bin/tidemark.js"), ...args], options);

/** Runs a command to its end. Arguments are split at spaces unless given as an array. */
export const tidemark = (line, options) => start(Array.isArray(line) ? line : line.split(" "), options).ended;

export const URL_PRINTED = /http:\/\/127\.0\.0\.1:\d+/;

/** A folder as `init` leaves it, with this checkout in the place of the installed package. */
export async function project(init = "init") {
  const cwd = scratch();
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(ROOT, join(cwd, "node_modules/tidemark"), "junction");
  await command(init, { cwd });
  return cwd;
}

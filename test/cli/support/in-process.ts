import pLimit from "p-limit";
import { vi } from "vitest";
import { execute } from "../../../src/cli/execute.ts";
import { STOP_SIGNALS } from "../../../src/cli/signals.ts";

/** The folder, the environment and the output belong to the whole process, so commands take turns. */
const inTurn = pLimit(1);

/**
 * Runs a command in this process, with the same result as `tidemark()` gives from a new one. It is for commands that
 * start no Worker: a state folder, once claimed, is held until the process ends.
 */
export const command = (line, { cwd = process.cwd(), env } = {}) =>
  inTurn(async () => {
    const before = { cwd: process.cwd(), env: process.env };
    const listeners = STOP_SIGNALS.flatMap((signal) => process.listeners(signal));
    const output = { stdout: "", stderr: "" };
    const spies = ["stdout", "stderr"].map((stream) =>
      vi.spyOn(process[stream], "write").mockImplementation((text) => {
        output[stream] += text;
        return true;
      }),
    );
    process.chdir(cwd);
    process.env = { PATH: before.env.PATH, HOME: before.env.HOME, WRANGLER_SEND_METRICS: "false", ...env };
    try {
      await execute(Array.isArray(line) ? line : line.split(" "));
      return { code: process.exitCode ?? 0, ...output };
    } finally {
      process.exitCode = undefined;
      process.env = before.env;
      process.chdir(before.cwd);
      for (const spy of spies) spy.mockRestore();
      for (const signal of STOP_SIGNALS) {
        for (const added of process.listeners(signal)) if (!listeners.includes(added)) process.off(signal, added);
      }
    }
  });

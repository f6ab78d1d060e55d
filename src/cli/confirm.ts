import { createInterface } from "node:readline/promises";
import { UsageError } from "./errors.ts";

/** Returns only if `--yes` was given, or the person at the terminal types `word`. */
export async function confirm(flags: { yes?: boolean }, word: string): Promise<void> {
  if (flags.yes) return;
  if (!process.stdin.isTTY) throw new UsageError("Nothing was deleted: there is no terminal to ask on. Add --yes.");
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  // Ctrl-C and Ctrl-D reject the question.
  const answer = await terminal.question(`Type ${word} to go on: `).catch(() => "");
  terminal.close();
  if (answer.trim() !== word) throw new UsageError("Nothing was deleted.");
}

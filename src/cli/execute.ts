import { CommanderError } from "commander";
import { exitCodeFor } from "./errors.ts";
import { printError } from "./output.ts";
import { program } from "./program.ts";

/** Runs one command line. A failure is printed without its stack, and sets `process.exitCode`. */
export async function execute(args: readonly string[]): Promise<void> {
  try {
    await program.parseAsync(args, { from: "user" });
  } catch (error) {
    if (error instanceof CommanderError) {
      // Commander has already printed the help or the complaint.
      process.exitCode = error.exitCode === 0 ? 0 : 2;
      return;
    }
    printError(`error: ${(error as Error).message}`);
    process.exitCode = exitCodeFor(error as Error);
  }
}

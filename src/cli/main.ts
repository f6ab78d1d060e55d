import { CommanderError } from "commander";
import { exitCodeOf } from "./errors.ts";
import { printError } from "./output.ts";
import { program } from "./program.ts";

// A reader such as `head` may close the pipe before we are done.
process.stdout.on("error", () => process.exit());

try {
  await program.parseAsync();
} catch (error) {
  // Commander has printed its own.
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
  else {
    printError(`error: ${(error as Error).message}`);
    process.exitCode = exitCodeOf(error as Error);
  }
}

// An interrupted command leaves requests pending, so the event loop is not waited for; the output is.
process.stdout.write("", () => process.stderr.write("", () => process.exit()));

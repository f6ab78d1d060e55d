import { execute } from "./execute.ts";

// A reader such as `head` may close the pipe before the command is done.
process.stdout.on("error", () => process.exit());

await execute(process.argv.slice(2));

// An interrupted command leaves requests pending, which would keep Node alive. So exit once the output is flushed.
process.stdout.write("", () => process.stderr.write("", () => process.exit()));

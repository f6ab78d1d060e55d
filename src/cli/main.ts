#!/usr/bin/env node
import { Command, InvalidArgumentError } from "commander";
import { messageOf } from "../engine/errors.ts";
import { wholeNumber } from "../engine/settings.ts";
import { dev } from "./commands/dev.ts";
import { DEFAULT_CONFIG } from "./local/bundle.ts";

function port(text: string): number {
  const { data, error } = wholeNumber(0, 65_535).safeParse(text);
  if (error) throw new InvalidArgumentError(error.issues[0]?.message ?? "");
  return data;
}

const program = new Command("tidemark").description("A blockchain indexer that is never quietly out of date");

program
  .command("dev")
  .description("run the Worker on this machine; on simulated networks if no endpoint is set")
  .option("--port <port>", "the port to listen on", port, 8787)
  .option("--state <dir>", "where to keep the data", ".tidemark")
  .option("--config <file>", "the config to run", DEFAULT_CONFIG)
  .action(dev);

await program.parseAsync().catch((error: unknown) => {
  console.error(messageOf(error));
  process.exit(1);
});

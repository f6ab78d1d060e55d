import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { freePort } from "../../test/support/postgres.ts";
import { scratchDirectory } from "./scratch.ts";

const INSTALLED = join(import.meta.dirname, "../envio");

export interface EnvioJob {
  /** A folder of `bench/envio`. */
  project: string;
  rpcUrl: string;
  databaseUrl: string;
  schema: string;
  endBlock: number;
  blockTimes: boolean;
}

/** Starts Envio in a copy of the project, since it writes generated code there. Hold it with `await using`. */
export async function startEnvio({ project, rpcUrl, databaseUrl, schema, endBlock, blockTimes }: EnvioJob) {
  const packages = join(INSTALLED, "node_modules");
  if (!existsSync(packages)) execFileSync("npm", ["ci"], { cwd: INSTALLED, stdio: ["ignore", 2, 2] });
  const copy = scratchDirectory();
  cpSync(INSTALLED, copy, { recursive: true, filter: (path) => path !== packages });
  cpSync(join(INSTALLED, "package.json"), join(copy, project, "package.json"));
  symlinkSync(packages, join(copy, "node_modules"));

  const database = new URL(databaseUrl);
  const envio = spawn(process.execPath, [join(packages, "envio/bin.mjs"), "start"], {
    cwd: join(copy, project),
    env: {
      PATH: process.env.PATH,
      ENVIO_RPC_URL: rpcUrl,
      ENVIO_END_BLOCK: String(endBlock),
      ENVIO_BLOCK_TIMES: String(blockTimes),
      ENVIO_PG_HOST: database.hostname,
      ENVIO_PG_PORT: database.port,
      ENVIO_PG_USER: database.username,
      ENVIO_PG_DATABASE: database.pathname.slice(1),
      ENVIO_PG_SCHEMA: schema,
      ENVIO_INDEXER_HOST: "127.0.0.1",
      ENVIO_INDEXER_PORT: String(await freePort()),
      ENVIO_HASURA: "false",
      ENVIO_TUI: "false",
      // Its fastest setting for the factory.
      MAX_PARTITION_SIZE: "1000",
    },
    stdio: ["ignore", "pipe", "inherit"],
  });
  process.once("exit", () => envio.kill());
  const ended = Promise.all([text(envio.stdout), once(envio, "exit")]);
  return {
    /** Throws if it has failed. */
    async check(): Promise<void> {
      if (envio.exitCode) throw new Error(`Envio failed:\n${(await ended)[0]}`);
    },
    async [Symbol.asyncDispose](): Promise<void> {
      envio.kill();
      await ended;
    },
  };
}

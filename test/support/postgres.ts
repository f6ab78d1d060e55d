// Starts a real Postgres, and PgBouncer, from Debian's or conda-forge's programs. Tests and benchmarks share it.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, globSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";

/** Debian keeps these programs off the PATH. */
export function findProgram(name: string): string | undefined {
  const folders = [...`${process.env.PATH}`.split(delimiter), ...globSync("/usr/lib/postgresql/*/bin"), "/usr/sbin"];
  return folders.map((folder) => join(folder, name)).find(existsSync);
}

function requireProgram(name: string): string {
  const program = findProgram(name);
  if (program) return program;
  throw new Error(`There is no ${name}: apt-get install postgresql pgbouncer`);
}

/** Neither server will run as root. */
function owner(): { uid?: number; gid?: number } {
  const idOf = (flag: string) => Number(execFileSync("id", [flag, "nobody"]));
  return process.getuid?.() === 0 ? { uid: idOf("-u"), gid: idOf("-g") } : {};
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** The role `postgres` needs no password, and any other does. */
const ACCESS = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n";

/** An empty server on a free port of loopback. It sorts text as English does, like most that are hosted. */
export async function startPostgres() {
  const directory = mkdtempSync(join(tmpdir(), "tidemark-postgres-"));
  const { uid = -1, gid = -1 } = owner();
  chownSync(directory, uid, gid);
  const options = { ...owner(), cwd: directory };
  const run = (program: string, ...args: string[]) =>
    execFileSync(requireProgram(program), args, { ...options, encoding: "utf8", maxBuffer: 2 ** 30 });

  const locale = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en"];
  run("initdb", "--pgdata=data", "--username=postgres", "--auth=trust", "--no-sync", ...locale);
  writeFileSync(join(directory, "data/pg_hba.conf"), ACCESS);
  const port = await freePort();
  const settings = `-p ${port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off -c max_connections=400`;
  const control = (...args: string[]) => run("pg_ctl", ...args, "--pgdata=data", "--log=log", `--options=${settings}`);
  control("start");

  const poolers: { kill(): void }[] = [];
  function stop(): void {
    process.off("exit", stop);
    for (const pooler of poolers) pooler.kill();
    control("stop", "--mode=immediate");
    rmSync(directory, { recursive: true });
  }
  // It detaches itself, so it would outlive an interrupted run.
  process.on("exit", stop);

  const urlAt = (port: number) => `postgresql://postgres@127.0.0.1:${port}/postgres`;
  return {
    url: urlAt(port),
    /** Rows of text, with "" for null. */
    query: (sql: string): string[][] =>
      run("psql", urlAt(port), "--no-psqlrc", "--no-align", "--tuples-only", `--command=${sql}`)
        .trimEnd()
        .split("\n")
        .map((line) => line.split("|")),

    /** SQL that makes the schema and its rows again. The settings and psql's commands are left out, as they differ by version. */
    dump: (schema: string): string =>
      run("pg_dump", urlAt(port), `--schema=${schema}`, "--inserts", "--no-owner").replace(
        /^(--|SET |SELECT pg_catalog\.set_config|\\(un)?restrict ).*\n/gm,
        "",
      ),

    /** As after a crash: every connection is cut, and the server recovers from its log. */
    restart: () => void control("restart", "--mode=immediate"),

    /** Gives the URL of a PgBouncer that hands each transaction to another of a few connections, and then resets it. */
    async startPooler(): Promise<string> {
      const poolerPort = await freePort();
      const config = [
        `[databases]\n* = host=127.0.0.1 port=${port} user=postgres\n[pgbouncer]`,
        `listen_addr = 127.0.0.1\nlisten_port = ${poolerPort}\nunix_socket_dir =\nauth_type = any\nmax_client_conn = 400`,
        "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\nserver_reset_query_always = 1",
        "log_connections = 0\nlog_disconnections = 0\n",
      ];
      writeFileSync(join(directory, "pgbouncer.ini"), config.join("\n"));
      const pooler = spawn(requireProgram("pgbouncer"), ["pgbouncer.ini"], options);
      poolers.push(pooler);
      for await (const line of createInterface(pooler.stderr)) {
        if (!line.includes("process up")) continue;
        setImmediate(() => pooler.stderr.resume());
        return urlAt(poolerPort);
      }
      throw new Error("PgBouncer did not start.");
    },
    [Symbol.dispose]: stop,
  };
}

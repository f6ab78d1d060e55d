import { execFileSync } from "node:child_process";
import { chownSync, globSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Postgres refuses to run as root. */
function owner(): { uid?: number; gid?: number } {
  const idOf = (flag: string) => Number(execFileSync("id", [flag, "postgres"]));
  return process.getuid?.() === 0 ? { uid: idOf("-u"), gid: idOf("-g") } : {};
}

/** Debian's Postgres on an empty database, reachable only through a socket in its own directory. */
export function startPostgres() {
  const programs = globSync("/usr/lib/postgresql/*/bin").sort().at(-1);
  if (!programs) throw new Error("The comparison with Ponder needs Postgres: apt-get install postgresql");
  const directory = mkdtempSync(join(tmpdir(), "tidemark-postgres-"));
  const { uid = -1, gid = -1 } = owner();
  chownSync(directory, uid, gid);
  const run = (program: string, ...args: string[]) =>
    execFileSync(join(programs, program), args, { ...owner(), cwd: directory, encoding: "utf8", maxBuffer: 2 ** 30 });

  run("initdb", "--pgdata=data", "--username=postgres", "--auth=trust", "--no-sync");
  const settings = `-c listen_addresses= -c unix_socket_directories=${directory} -c fsync=off`;
  run("pg_ctl", "start", "--pgdata=data", "--log=log", `--options=${settings}`);

  function stop(): void {
    process.off("exit", stop);
    run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate");
    rmSync(directory, { recursive: true });
  }
  // It detaches itself, so it would outlive an interrupted run.
  process.on("exit", stop);

  const url = `postgresql://postgres@localhost/postgres?host=${directory}`;
  return {
    url,
    /** Rows of text, with "" for null. */
    query: (sql: string): string[][] =>
      run("psql", url, "--no-psqlrc", "--no-align", "--tuples-only", `--command=${sql}`)
        .trimEnd()
        .split("\n")
        .map((line) => line.split("|")),
    [Symbol.dispose]: stop,
  };
}

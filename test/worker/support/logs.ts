// A stream's raw events, wherever they lie.
import { env } from "cloudflare:workers";
import { parquetReadObjects } from "hyparquet";
import { contains } from "../../../src/core/ranges.ts";
import { loadManifest } from "../../../src/store/archive/manifest.ts";
import { openDatabase } from "../../../src/store/database.ts";
import { loadProgress } from "../../../src/store/progress.ts";
import { testStore } from "./database.ts";

/** What a feed is given, and the source's log. */
export async function storedLog(worker, id = worker.config.sources[0].id) {
  const db = openDatabase(testStore());
  const { state: stored, number } = await loadProgress(db, id);
  const source = worker.config.sources.find((one) => one.id === id);
  return { db, number, bucket: env.FILES, feed: source.feed, ...source.view(stored, number, env.FILES) };
}

export async function loggedEvents(worker, id) {
  const { db, log, state } = await storedLog(worker, id);
  const events = [];
  for (let from = 0; from <= state.cursor; ) {
    const some = await log.readPositions(db, [from, state.cursor + 1], { events: 5_000, bytes: 1e9 });
    events.push(...some.events);
    from = some.until;
  }
  return events;
}

export async function archivedFiles(worker, id = worker.config.sources[0].id, suffix = "") {
  const { log } = await storedLog(worker, id);
  return (await loadManifest(env.FILES, { source: id, table: log.archive.format.name + suffix })).manifest.files;
}

/** As any reader of Parquet sees them. */
export async function archivedRows(worker, id, suffix) {
  const read = async ({ key }) => parquetReadObjects({ file: await (await env.FILES.get(key)).arrayBuffer() });
  return (await Promise.all((await archivedFiles(worker, id, suffix)).map(read))).flat();
}

/** How many events only the archive has. */
export async function countPruned(worker, id) {
  const { log } = await storedLog(worker, id);
  const rows = log.pruned.length > 0 ? await archivedRows(worker, id) : [];
  return rows.filter((row) => contains(log.pruned, Number(row[log.archive.format.keyColumn]))).length;
}

// What must be true of the events source at every moment.
import { env } from "cloudflare:workers";
import { range } from "es-toolkit";
import { expect } from "vitest";
import { intersect } from "../../../src/core/ranges.ts";
import { HOUR } from "../../../src/core/time.ts";
import { INDEX_DEADLINE_MS } from "../../../src/runtime/cycle.ts";
import { loadManifest } from "../../../src/store/archive/manifest.ts";
import { archived, listing } from "../archive/support.ts";
import { isTransfer, TRANSFER } from "../events/logs-support.ts";
import { SOURCE, TOKEN } from "../events/support.ts";
import { seconds } from "../support/clock.ts";
import { isSwap, MAX_LAG, totalsOf } from "./events-config.ts";

export const LOGS = { source: SOURCE.id, table: `${SOURCE.id}_logs` };

const ARCHIVED_TIMES = [
  [
    LOGS.table,
    isTransfer,
    (row) => (row.topic0 === TRANSFER && row.address === TOKEN ? row.block_timestamp / 1000 : []),
  ],
  ["swap", isSwap, (row) => row.tidemark_time / 1000],
];

/** Those of 30 seconds, for which a log index that has just begun to trail may still be trusted. */
const BLOCKS_ON_TRUST = 3;

/** While `/health` is 200 the tables are the chain's. */
export async function checkTables(worker, branches, { hasIndexTrailed = false } = {}) {
  if ((await worker.health()).status !== 200) return;
  for (const [name, column] of [
    ["account", "balance"],
    ["pool", "swaps"],
  ]) {
    const { items, block, freshness } = await worker.json(`/v1/tables/${name}`);
    if (freshness?.stale !== false) continue;
    const totals = items.filter((row) => row[column] !== null).map((row) => [row.address, row[column]]);
    const credible = branches.credibleLogs({ block });
    const totalsAt = (last) => (logs) => totalsOf(logs.filter((log) => log.block <= last))[name];
    // A block that is replaced while it is read may lack some logs, until the next poll takes it back.
    const truths = [...credible.map(totalsAt(block)), ...credible.slice(1).map(totalsAt(block - 1))];
    if (hasIndexTrailed)
      truths.push(...range(1, BLOCKS_ON_TRUST + 1).map((back) => totalsAt(block - back)(branches.logs)));
    expect(truths, `${name} at block ${block} while /health is 200`).toContainEqual(Object.fromEntries(totals));
  }
}

/** For this long the archive counts as fresh. */
const ARCHIVE_LAG = MAX_LAG + HOUR + INDEX_DEADLINE_MS / 1000;

/** An archive that calls itself fresh and complete is the chain's. */
export async function checkArchive(worker, branches, bucket, { wasRewound = false } = {}) {
  const manifest = await listing(worker);
  if (!manifest.freshness?.complete || manifest.freshness.stale) return;
  // A source that is up to date has told the archive of each reorg, unless it has forgotten what is archived.
  const lag = !wasRewound && (await worker.health()).status === 200 ? MAX_LAG : ARCHIVE_LAG;
  const upTo = (times) => times.filter((time) => time <= seconds(manifest.freshness.through));
  for (const [name, isOfTable, timesOf] of ARCHIVED_TIMES) {
    const { files } = manifest.tables[name];
    if (files.some(({ url }) => bucket.spoilt.includes(url.slice(1)))) continue;
    const truths = branches
      .credibleLogs({ lag })
      .map((logs) => upTo(logs.filter(isOfTable).map((log) => log.timestamp)));
    for (const file of files.filter(({ url }) => !bucket.rowsByKey.has(url.slice(1)))) {
      bucket.rowsByKey.set(
        file.url.slice(1),
        await archived(worker, name, {}, { tables: { [name]: { files: [file] } } }),
      );
    }
    const rows = files.flatMap(({ url }) => bucket.rowsByKey.get(url.slice(1)));
    expect(truths, `${name} in an archive that is fresh and complete`).toContainEqual(upTo(rows.flatMap(timesOf)));
  }
}

/** No log is pruned that the archive cannot give back. */
export async function checkPruning(state, bucket) {
  const { files } = (await loadManifest(env.FILES, LOGS)).manifest;
  const unreadable = files.filter(({ key }) => bucket.spoilt.includes(key)).map(({ range }) => range);
  const lost = intersect(state?.placement?.pruned ?? [], unreadable);
  expect(lost, "pruned logs that the archive never gave back").toEqual([]);
}

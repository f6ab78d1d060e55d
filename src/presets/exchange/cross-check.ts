import { and, desc, eq, isNull, lte, sql } from "drizzle-orm";
import { type CantonStep, isWaived } from "../../chains/canton/state.ts";
import { EMPTY_LOG } from "../../chains/wal/format.ts";
import { engineEvents } from "../../chains/wal/schema.ts";
import type { WalState } from "../../chains/wal/state.ts";
import type { WalRecord } from "../../chains/wal/verify.ts";
import type { Host } from "../../runtime/source.ts";
import { DamagedFileError } from "../../store/archive/table-archive.ts";
import { update, type Write } from "../../store/write.ts";
import type { StreamSource } from "../../sync/stream/define.ts";
import type { StreamStep } from "../../sync/stream/definition.ts";
import { batchManifests } from "./ledger/schema.ts";

// Each settlement manifest on the ledger names the hash of a record of the engine's log. Both sources compare the two
// after they commit, so whichever is second sees both. Only the ledger's source writes the verdict into its table.

export type Engine = StreamSource<WalRecord, WalState>;

type Step = Pick<StreamStep<unknown>, "db" | "host" | "retry">;

type Verdict = (typeof batchManifests.$inferSelect)["walCheck"];

const { number, createdOffset, toSeq, walHash, walCheck } = batchManifests;

const MAX_AT_ONCE = 500;

function verdictOn(row: { toSeq: number | null; walHash: string | null; ours: string | null }): Verdict {
  if (row.toSeq === null || row.walHash === null) return "unchecked";
  const ours = row.toSeq > 0 ? row.ours : EMPTY_LOG.hash;
  if (ours === null) return "pending";
  return ours === row.walHash.toLowerCase() ? "match" : "mismatch";
}

/** The check follows every poll, and an archived record is a download, so each object keeps these for one cycle. */
const prunedHashes = new WeakMap<Host, Map<number, string | null>>();

/** The hashes of records that have left the database. Null where the archive cannot give one. */
async function hashesInArchive({ host, retry }: Step, engine: Engine, seqs: readonly number[]) {
  const hashes = (!retry && prunedHashes.get(host)) || new Map<number, string | null>();
  prunedHashes.set(host, hashes);
  const { archive } = engine.view(null, 0, host.bucket).log;
  for (const seq of seqs.filter((one) => !hashes.has(one)).sort((a, b) => a - b)) {
    const found = await archive.read(seq - 1, seq, 1).catch((error) => {
      // The engine's own source reports that.
      if (!(error instanceof DamagedFileError)) throw error;
    });
    hashes.set(seq, found?.events[0]?.hash ?? null);
  }
  return hashes;
}

async function compareOpenManifests(step: Step, engine: Engine) {
  const { db } = step;
  // The newest record is never pruned.
  const newest = sql<number | null>`(SELECT max(seq) FROM ${engineEvents})`;
  const manifests = (verdict: Verdict, limit: number, ...more: Parameters<typeof and>) =>
    db
      .select({ number, createdOffset, toSeq, walHash, walCheck, ours: engineEvents.hash, newest: newest.as("newest") })
      .from(batchManifests)
      .leftJoin(engineEvents, eq(engineEvents.seq, toSeq))
      .where(and(eq(walCheck, verdict), ...more))
      .orderBy(desc(toSeq))
      .limit(limit);
  const results = await db.batch([
    manifests("pending", 1),
    manifests("pending", MAX_AT_ONCE, lte(toSeq, newest)),
    manifests("pending", MAX_AT_ONCE, isNull(toSeq)),
    manifests("mismatch", MAX_AT_ONCE),
    manifests("accepted", MAX_AT_ONCE),
    // Our copy of the log may have been replaced. Its hashes are chained, so the newest match vouches for the others.
    manifests("match", 1),
  ]);
  const rows = results.flat();
  const pruned = rows.flatMap(({ toSeq, ours, newest }) => (toSeq && !ours && toSeq < (newest ?? 0) ? toSeq : []));
  const hashes = await hashesInArchive(step, engine, pruned);
  return rows.map((row) => {
    const ours = row.ours ?? hashes.get(row.toSeq ?? 0) ?? null;
    return { ...row, toSeq: row.toSeq ?? 0, verdict: verdictOn({ ...row, ours }) };
  });
}

function describeMismatch(rows: readonly { createdOffset: number; toSeq: number; verdict: Verdict }[]): string | null {
  const [first] = rows.filter(({ verdict }) => verdict === "mismatch").sort((a, b) => a.toSeq - b.toSeq);
  if (!first) return null;
  return (
    `The ledger and the engine's log disagree: the walHash of the manifest at offset ${first.createdOffset} ` +
    `is not the hash of record ${first.toSeq}.`
  );
}

/** The ledger source's side. */
export async function checkManifests(
  step: CantonStep,
  engine: Engine,
): Promise<{ fault: string | null; writes: Write[] }> {
  const rows = (await compareOpenManifests(step, engine)).map((row) => {
    const accepted = row.verdict !== "match" && isWaived(step.state, row);
    return accepted ? { ...row, verdict: "accepted" as const } : row;
  });
  const changed = rows.filter((row) => row.verdict !== row.walCheck);
  const verdicts = changed.map((row) => ({ number: row.number, walCheck: row.verdict }));
  return { fault: describeMismatch(rows), writes: [update(batchManifests, "number", verdicts)] };
}

/** The engine source's side. A manifest also shows that the record that it names exists. */
export async function checkLog(step: Step, engine: Engine): Promise<{ fault: string | null; knownSeq: number }> {
  const rows = (await compareOpenManifests(step, engine)).filter((row) => row.walCheck !== "accepted");
  return { fault: describeMismatch(rows), knownSeq: Math.max(0, ...rows.map((row) => row.toSeq)) };
}

import { and, desc, eq, isNull, lte, sql } from "drizzle-orm";
import { EMPTY_LOG } from "../../chains/wal/format.ts";
import { engineEvents } from "../../chains/wal/schema.ts";
import { contains, type Ranges } from "../../core/ranges.ts";
import type { Database } from "../../store/database.ts";
import { update, type Write } from "../../store/write.ts";
import { batchManifests } from "./ledger/schema.ts";

// Each settlement manifest on the ledger names the hash of a record of the engine's log. Both sources compare the two
// after they commit, so whichever is second sees both. Only the ledger's source writes the verdict into its table.

type Verdict = (typeof batchManifests.$inferSelect)["walCheck"];

const { number, createdOffset, toSeq, walHash, walCheck } = batchManifests;

const MAX_AT_ONCE = 500;

function verdictOn(row: { toSeq: number | null; walHash: string | null; ours: string | null }): Verdict {
  if (row.toSeq === null || row.walHash === null) return "unchecked";
  const ours = row.toSeq > 0 ? row.ours : EMPTY_LOG.hash;
  if (ours === null) return "pending";
  return ours === row.walHash.toLowerCase() ? "match" : "mismatch";
}

async function compareOpenManifests(db: Database) {
  const manifests = (verdict: Verdict, limit: number, ...more: Parameters<typeof and>) =>
    db
      .select({ number, createdOffset, toSeq, walHash, walCheck, ours: engineEvents.hash })
      .from(batchManifests)
      .leftJoin(engineEvents, eq(engineEvents.seq, toSeq))
      .where(and(eq(walCheck, verdict), ...more))
      .orderBy(desc(toSeq))
      .limit(limit);
  const results = await db.batch([
    manifests("pending", 1),
    manifests("pending", MAX_AT_ONCE, lte(toSeq, sql`(SELECT max(seq) FROM ${engineEvents})`)),
    manifests("pending", MAX_AT_ONCE, isNull(toSeq)),
    manifests("mismatch", MAX_AT_ONCE),
    manifests("accepted", MAX_AT_ONCE),
    // The chain makes this one vouch for all earlier matches, should the mirror have been replaced since.
    manifests("match", 1),
  ]);
  return results.flat().map((row) => ({ ...row, toSeq: row.toSeq ?? 0, verdict: verdictOn(row) }));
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
export async function checkManifests(db: Database, waived: Ranges): Promise<{ fault: string | null; writes: Write[] }> {
  const rows = (await compareOpenManifests(db)).map((row) => {
    const accepted = row.verdict !== "match" && contains(waived, row.createdOffset);
    return accepted ? { ...row, verdict: "accepted" as const } : row;
  });
  const changed = rows.filter((row) => row.verdict !== row.walCheck);
  const verdicts = changed.map((row) => ({ number: row.number, walCheck: row.verdict }));
  return { fault: describeMismatch(rows), writes: [update(batchManifests, "number", verdicts)] };
}

/** The engine source's side. A manifest also shows that the record that it names exists. */
export async function checkLog(db: Database): Promise<{ fault: string | null; knownSeq: number }> {
  const rows = (await compareOpenManifests(db)).filter((row) => row.walCheck !== "accepted");
  return { fault: describeMismatch(rows), knownSeq: Math.max(0, ...rows.map((row) => row.toSeq)) };
}

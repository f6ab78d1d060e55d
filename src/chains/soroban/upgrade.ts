import { between, type Ranges, subtract, union } from "../../core/ranges.ts";
import { newRebuild } from "../../sync/stream/state.ts";
import { type StreamStateV1, upgradeStreamState } from "../../sync/stream/upgrade.ts";
import { sorobanAudit } from "./audit.ts";
import { KEYS_PER_LEDGER } from "./schema.ts";
import type { SorobanState } from "./state.ts";

interface SorobanStateV1 extends StreamStateV1<{ name: string; contracts?: string[] }> {
  contracts: string[];
  /** An edit of the config had reset the cursor. Up to this ledger, events that were read before may lie ahead of it. */
  rewoundFrom: number;
  rereads: Ranges;
  /** Those of `rereads` that were never read. */
  holes: Ranges;
  bootstrap: { reason: string; carry: unknown } | null;
  audits: { todo: Ranges; whole: boolean; carry?: { sample: number | null } }[];
  epoch: string;
  snapshots: number;
}

/** Version 1 kept this many mismatches, and forgot any more. */
const MAX_LISTED = 40;

/** A mismatch began with its subject: "ledger 5", "account 7 owner" or "get_reserves of 1:C…". */
function parseSubject(text: string): { kind: string; number: number } {
  const [subject = ""] = text.split(": ", 1);
  const [, noun, number, part = ""] = /^(ledger|account) (\d+)(.*)$/.exec(subject) ?? [];
  return noun ? { kind: noun + part, number: Number(number) } : { kind: subject, number: 0 };
}

export function upgradeSorobanState(stored: unknown, projected: boolean): SorobanState {
  const old = stored as SorobanStateV1;
  const state = upgradeStreamState(old, old.contracts, parseSubject);
  const read = subtract(state.coverage[old.contracts[0] ?? ""] ?? [], old.holes);
  // Their deletion had begun, so no ledger can be vouched for. What is left of their events is kept, and not served.
  const removed = old.chores.flatMap(({ contracts = [] }) => contracts);
  const coverage = [...removed.map((contract) => [contract, []]), ...old.contracts.map((contract) => [contract, read])];

  const audits = old.audits.map(({ todo, carry }) => sorobanAudit(todo, { sample: carry?.sample }));
  if (old.audit?.mismatches.length === MAX_LISTED) audits.push(sorobanAudit(read, { sample: Number.MAX_SAFE_INTEGER }));

  // With the cursor back where it was, the ledgers between count as missing, and reading them replaces their events.
  const rewound = old.rewoundFrom > old.cursor;
  const gaps = between(old.cursor + 1, old.rewoundFrom + 1);
  // The tables were rebuilt only after the last ledger of a reread.
  const outdated = projected && union(old.rereads, gaps).length > 0 && state.tables === "current";
  return {
    ...state,
    cursor: Math.max(old.cursor, old.rewoundFrom),
    lastKey: rewound ? (old.rewoundFrom + 1) * KEYS_PER_LEDGER - 1 : 0,
    coverage: Object.fromEntries(coverage),
    rereads: subtract(old.rereads, old.holes),
    tablesVersion: projected ? { filters: old.contracts.toSorted() } : null,
    tables: outdated ? "outdated" : state.tables,
    rebuild: outdated ? newRebuild() : state.rebuild,
    audits,
    epoch: old.epoch,
    snapshots: old.snapshots,
    bootstrap: old.bootstrap && { reason: old.bootstrap.reason, checkpoint: old.bootstrap.carry },
    hasUnlistedEvents: rewound,
  };
}

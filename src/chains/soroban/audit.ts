import { mapValues, randomInt } from "es-toolkit";
import { BudgetSpentError } from "../../core/errors.ts";
import { between, intersect, type Range, type Ranges, subtract, union } from "../../core/ranges.ts";
import { nowSeconds } from "../../core/time.ts";
import { newAudit } from "../../sync/stream/audit.ts";
import { storedPositions } from "../../sync/stream/coverage.ts";
import type { AuditPiece, AuditTrigger } from "../../sync/stream/definition.ts";
import type { Findings } from "../../sync/stream/findings.ts";
import type { AuditJob } from "../../sync/stream/state.ts";
import type { StepContext } from "./context.ts";
import type { SorobanStep } from "./log.ts";
import type { Comparison, Protocol } from "./protocol.ts";

const SAMPLED_LEDGERS = 20;
/** Of sampled ledgers only one short page is compared, since a cycle may read few rows. */
const EVENTS_PER_PAGE = { sampled: 100, named: 500 };
/** What a step must have left for one piece. */
const MIN_VIEWS = 8;
const MIN_QUERIES = 16;

interface AuditCheckpoint {
  /** Some ledgers are still to be picked at random, and compared. */
  sampleLedgers?: boolean;
  isCycle?: boolean;
  /** How many things the protocol is to sample. */
  sample?: number | null;
  /** The protocol's note of how far it has come. */
  protocol?: unknown;
}

export function sorobanAudit(ledgers: Ranges, checkpoint: AuditCheckpoint = {}): AuditJob {
  return { ...newAudit(ledgers), checkpoint };
}

/** The engine would compare every stored ledger, though nodes keep only a week. This compares a few, or those named. */
export function planSorobanAudit(standard: AuditJob | null, trigger: AuditTrigger): AuditJob | null {
  switch (trigger.cause) {
    case "cycle":
      return standard && sorobanAudit([], { sampleLedgers: true, isCycle: true });
    case "rebuild":
      return sorobanAudit([]);
    case "command":
      return sorobanAudit(trigger.range ? [trigger.range] : [], {
        sampleLedgers: !trigger.range,
        sample: trigger.sample,
      });
  }
}

/** A run of stored ledgers at random, from those that the nodes still have. */
function sampleLedgers({ state, wanted }: SorobanStep, oldestKept: number): Range | undefined {
  const kept = intersect(storedPositions(state, wanted), between(oldestKept, state.cursor + 1));
  if (!kept[0]) return undefined;
  const from = randomInt(kept[0][0], state.cursor + 1);
  return intersect(kept, between(from, from + SAMPLED_LEDGERS))[0];
}

function toFindings(comparisons: readonly Comparison[]): Findings {
  const describe = (one: Comparison) => `${one.subject.name}: ${"detail" in one ? one.detail : ""}`;
  const { match = [], mismatch = [], unchecked = [] } = Object.groupBy(comparisons, ({ outcome }) => outcome);
  const byKind = Object.groupBy([...match, ...mismatch], ({ subject }) => subject.kind);
  return {
    checked: match.length + mismatch.length,
    compared: mapValues(byKind, (some = []) => union(some.map(({ subject }) => [subject.number, subject.number + 1]))),
    mismatches: mismatch.map((one) => ({ kind: one.subject.kind, number: one.subject.number, text: describe(one) })),
    unchecked: unchecked.map(describe),
  };
}

/** One piece of an audit: first the stored events, then whatever the protocol can compare with the views. */
export async function audit(
  job: AuditJob,
  chain: StepContext,
  oldestKept: number,
  protocol: Protocol | undefined,
): Promise<AuditPiece> {
  const { step } = chain;
  if (chain.viewsLeft < MIN_VIEWS || step.host.meter.queriesLeft < MIN_QUERIES) throw new BudgetSpentError();
  const { todo } = job;
  const { sampleLedgers: wantsSample, ...checkpoint } = job.checkpoint as AuditCheckpoint;

  const sampled = wantsSample ? sampleLedgers(step, oldestKept) : undefined;
  const ledgers = sampled ?? todo[0];
  if (ledgers) {
    const { findings, until } = await step.compareLog(ledgers, EVENTS_PER_PAGE[sampled ? "sampled" : "named"]);
    const left = subtract(todo, between(ledgers[0], until));
    return { findings, rest: left.length > 0 || protocol ? { todo: left, checkpoint } : null };
  }
  if (!protocol) return { findings: {}, rest: null };

  const { state, host } = step;
  if (state.bootstrap || state.tables !== "current") throw new Error("the tables are not whole");
  const request = {
    sample: checkpoint.sample ?? undefined,
    turn: checkpoint.isCycle ? Math.floor(nowSeconds() / host.settings.CYCLE_EVERY) : undefined,
    suspects: state.audit?.wrong ?? {},
  };
  const slice = await chain.whilePolling(() => protocol.audit(chain, request, checkpoint.protocol ?? null));
  const rest = slice.checkpoint ? { todo, checkpoint: { ...checkpoint, protocol: slice.checkpoint } } : null;
  return { findings: toFindings(slice.comparisons), writes: slice.writes, rest };
}

import { exp } from "../exp.ts";
import { binomial, derive, normal } from "../random.ts";
import { lastWhere } from "./sorted.ts";
import { planSpans, type Span } from "./spans.ts";
import type { ChainSpec } from "./spec.ts";

export interface Timeline {
  /** A block's timestamp, in whole seconds. */
  timeOf(block: number): number;
  millisOf(block: number): number;
  /** The highest block made by a time in milliseconds. */
  blockAtMillis(ms: number): number;
  /** The highest block with timestamp <= `time`; -1 before block 0. */
  blockAt(time: number): number;
}

/** Holds for every block up to some point, and for none after. */
type Reached = (block: number, ms: number) => boolean;

export function createTimeline(spec: ChainSpec): Timeline {
  const spans = planSpans(spec);
  const seed = derive(spec.seed ?? 0, `timeline ${spec.chainId}`);

  function last(reached: Reached): { block: number; ms: number } {
    const span = lastWhere(spans, ({ from, startMs }) => reached(from, startMs));
    return span ? descend(span, seed, reached) : { block: -1, ms: 0 };
  }

  const millisOf = (wanted: number): number => Math.max(0, last((block) => block <= wanted).ms);
  return {
    millisOf,
    timeOf: (block) => Math.floor(millisOf(block) / 1000),
    blockAtMillis: (limit) => last((_, ms) => ms <= limit).block,
    blockAt: (time) => last((_, ms) => Math.floor(ms / 1000) <= time).block,
  };
}

/**
 * Halves a span down to one block, dealing its delays between the halves by seeded coin tosses.
 * Nothing is stored, yet delays cluster at every scale as independent events would: a search
 * that interpolates is no luckier here than on the real chain.
 */
function descend(span: Span, seed: number, reached: Reached): { block: number; ms: number } {
  let { from, to, startMs, missedSlots, lateBlocks, lateMs } = span;
  while (to - from > 1) {
    const middle = Math.floor((from + to) / 2);
    const share = (middle - from) / (to - from);
    const missedBefore = binomial(seed, middle, missedSlots, share);
    const lateBefore = binomial(seed + 1, middle, lateBlocks, share);
    const lateMsBefore = Math.round(lateMs * delayShare(seed + 2, middle, lateBefore, lateBlocks));
    const middleMs = startMs + (middle - from + missedBefore) * span.blockMs + lateMsBefore;

    if (reached(middle, middleMs)) {
      from = middle;
      startMs = middleMs;
      missedSlots -= missedBefore;
      lateBlocks -= lateBefore;
      lateMs -= lateMsBefore;
    } else {
      to = middle;
      missedSlots = missedBefore;
      lateBlocks = lateBefore;
      lateMs = lateMsBefore;
    }
  }
  return { block: from, ms: startMs };
}

/** The part of the total delay owed to `some` of `all` late blocks, which are unequally late. */
function delayShare(seed: number, key: number, some: number, all: number): number {
  if (some === 0) return 0;
  const weight = some * exp(normal(seed, key) / Math.sqrt(2 * some));
  return weight / (weight + (all - some));
}

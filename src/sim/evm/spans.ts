/** Cuts a timeline into spans of one block time each, and settles how long every span lasts. */
import { sortBy, sumBy, uniq, windowed } from "es-toolkit";
import { networkOf, STEADY_CHAIN } from "./networks.ts";
import type { Anchor, ChainSpec, Era, TimelineSpec } from "./spec.ts";

/** The blocks after `from`, up to and including `to`. */
export interface Span {
  from: number;
  to: number;
  /** The time of block `from`. */
  startMs: number;
  blockMs: number;
  missedSlots: number;
  lateBlocks: number;
  /** What the late blocks cost, all together. */
  lateMs: number;
}

type Shape = TimelineSpec & { eras: Era[] };

/** Five centuries of 250 ms blocks, while milliseconds stay safe integers for slow ones. */
const LAST_BLOCK = 2 ** 36;
const HOUR_MS = 3_600_000;

export function planSpans(spec: ChainSpec): Span[] {
  const shape = shapeOf(spec);
  const pins = pinsOf(shape, spec.anchors ?? []);

  const cuts = uniq([
    0,
    LAST_BLOCK,
    ...pins.map(([block]) => block),
    ...shape.eras.map((era) => era.firstBlock),
    ...(shape.bursts ?? []).flatMap(({ block, count }) => [block, block + count]),
    ...(shape.halts ?? []).flatMap(({ block }) => [block, block + 1]),
  ]).sort((a, b) => a - b);
  const spans = pairs(cuts).map(([from, to]) => nominalSpan(shape, from, to));

  for (const [[from, fromTime], [to, toTime]] of pairs(pins)) {
    if (toTime < fromTime) throw new Error(`Block ${to} is dated before block ${from}`);
    const between = spans.filter((span) => span.from >= from && span.to <= to);
    fitDuration(between, (toTime - fromTime) * 1000, shape);
  }

  const [firstPinned = 0, firstTime = 0] = pins[0] ?? [];
  const earlier = spans.filter((span) => span.to <= firstPinned);
  let startMs = firstTime * 1000 - sumBy(earlier, durationMs);
  for (const span of spans) {
    span.startMs = startMs;
    startMs += durationMs(span);
  }
  return spans;
}

function shapeOf({ chainId, timeline = {} }: ChainSpec): Shape {
  const { genesis, eras } = timeline;
  // Eras that carry their own dates need no borrowed genesis, which would only contradict them.
  if (eras?.some((era) => era.startTime !== undefined)) return { ...timeline, eras };
  return { ...(genesis || eras ? STEADY_CHAIN : networkOf(chainId)).timeline, ...timeline };
}

/** The blocks whose times are fixed, in order. Anchors displace whatever they contradict. */
function pinsOf({ genesis, eras }: Shape, anchors: Anchor[]): Anchor[] {
  const stated = eras.flatMap(({ firstBlock, startTime }): Anchor[] =>
    startTime === undefined ? [] : [[firstBlock, startTime]],
  );
  const fitsAnchors = ([block, time]: Anchor): boolean =>
    anchors.every((anchor) => (anchor[0] - block) * (anchor[1] - time) > 0);
  if (genesis) stated.push([genesis.block ?? 0, genesis.time]);
  const timeByBlock = new Map([...stated.filter(fitsAnchors), ...anchors]);
  return sortBy([...timeByBlock], [([block]) => block]);
}

function nominalSpan(shape: Shape, from: number, to: number): Span {
  const { eras, bursts, halts, missedSlotShare = 0, lateBlocks } = shape;
  const blockMs = (eras.findLast((era) => era.firstBlock <= from) ?? eras[0])?.blockMs;
  if (blockMs === undefined) throw new Error("A timeline needs at least one era");
  const punctual: Span = { from, to, startMs: 0, blockMs, missedSlots: 0, lateBlocks: 0, lateMs: 0 };

  const halt = halts?.find(({ block }) => block === from);
  if (halt) return { ...punctual, blockMs: blockMs + halt.seconds * 1000 };
  const burst = bursts?.find(({ block, count }) => block <= from && from < block + count);
  if (burst) return { ...punctual, blockMs: burst.blockMs ?? 0 };

  const late = Math.round(((lateBlocks?.perHour ?? 0) * durationMs(punctual)) / HOUR_MS);
  return {
    ...punctual,
    missedSlots: Math.round(((to - from) * missedSlotShare) / (1 - missedSlotShare)),
    lateBlocks: late,
    lateMs: Math.round(late * (lateBlocks?.meanDelayMs ?? 0)),
  };
}

/** Makes the spans last exactly `totalMs`: through delays if there is time to spare, else by haste. */
function fitDuration(spans: Span[], totalMs: number, { missedSlotShare }: Shape): void {
  let punctualMs = sumBy(spans, punctualDurationMs);
  let remainingMs = totalMs;
  for (const span of spans) {
    const ownMs = punctualDurationMs(span);
    const shareMs = ownMs === punctualMs ? remainingMs : Math.round(remainingMs * (ownMs / punctualMs));
    punctualMs -= ownMs;
    remainingMs -= shareMs;

    span.blockMs = Math.min(span.blockMs, Math.floor(shareMs / (span.to - span.from)));
    const spareMs = shareMs - punctualDurationMs(span);
    span.missedSlots = missedSlotShare && span.blockMs ? Math.floor(spareMs / span.blockMs) : 0;
    span.lateMs = spareMs - span.missedSlots * span.blockMs;
    span.lateBlocks = span.lateMs === 0 ? 0 : Math.max(1, span.lateBlocks);
  }
}

function punctualDurationMs({ from, to, blockMs }: Span): number {
  return (to - from) * blockMs;
}

function durationMs(span: Span): number {
  return punctualDurationMs(span) + span.missedSlots * span.blockMs + span.lateMs;
}

function pairs<Item>(items: Item[]): [Item, Item][] {
  return windowed(items, 2) as [Item, Item][];
}

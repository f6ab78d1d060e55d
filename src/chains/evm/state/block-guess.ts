import { clamp, mean, median } from "es-toolkit";
import { DAY, floorTo } from "../../../core/time.ts";
import type { Header } from "../chain.ts";
import type { Timeline } from "./timeline.ts";

type Bounds = [least: number, most: number];

/** Within this many blocks a delay is unlikely. Over more, the rounding of timestamps no longer hides the pace. */
export const CLOSE_BLOCKS = 64;

/** How many known blocks on either side of an instant are looked at. */
const NEIGHBOURS = 12;

/** A block further off says little about the pace. For a new point, most known blocks are the series' starts, years ago. */
const SAME_ERA_SECONDS = 31 * DAY;

/** A stretch whose pace differs from the usual one by this share holds a halt, a burst or a change of block time. */
const UNUSUAL_PACE = 0.03;

/** Within this share of a stretch from its end, the other end adds next to nothing to a guess. */
const NEAR_AN_END = 1 / 8;

/** Where a block falls exactly on the next second, as many do on BNB Chain, this keeps the guess below it. */
const TIE_SECONDS = 0.01;

/** Among equally likely blocks, a guess below the middle costs least, since the header after the block is needed in any case. */
const QUANTILE = 1 / 3;

/** The likeliest last block of the instant's second, from `low` up to just below `high`. */
export function guessBlock(timeline: Timeline, low: Header, high: Header, instant: number): number {
  const known = timeline.near(instant, NEIGHBOURS);
  const slot = timeline.spacing?.seconds;
  // Where blocks come in slots, the middle of the instant's slot rounds the guess to the nearest block.
  const end = slot ? low.time + floorTo(instant - low.time, slot) + (slot + 1) / 2 : instant + 1 - TIE_SECONDS;
  // A header does not tell 0 milliseconds from none, but those around it do.
  const hasMilliseconds = known.some(({ timeMs }) => timeMs !== undefined);
  const secondsToEnd = ({ time, timeMs = time * 1000, parentHash }: Header): Bounds => {
    const most = end - timeMs / 1000;
    return [hasMilliseconds && parentHash !== undefined ? most : most - 1, most];
  };

  const [before, after] = [mean(secondsToEnd(low)), -mean(secondsToEnd(high))];
  const share = before / (before + after);
  const pace = usualPace(known.filter(({ time }) => Math.abs(time - instant) < SAME_ERA_SECONDS));
  // Interpolation spreads the delays between two blocks evenly, which is best only for many small ones.
  const spreadsEvenly =
    high.block - low.block >= CLOSE_BLOCKS &&
    Math.min(share, 1 - share) >= NEAR_AN_END &&
    Math.abs(paceBetween(low, high) / pace - 1) <= UNUSUAL_PACE;
  const nearer = share <= 0.5 ? low : high;
  const counted = spreadsEvenly
    ? []
    : known
        .filter(({ block }) => Math.abs(block - nearer.block) < CLOSE_BLOCKS)
        .sort((a, b) => Math.abs(a.time - instant) - Math.abs(b.time - instant))
        .map((header) => secondsToEnd(header).map((seconds) => header.block + seconds / pace) as Bounds);
  const interpolated = low.block + share * (high.block - low.block);
  const [from, to] = narrow([low.block, high.block], counted) ?? [interpolated, interpolated];
  // The block just below `high` is tried by reading it, which pays if it is likelier than all the others together.
  const position = mean([from, to]) > high.block - 1 ? to : from + QUANTILE * (to - from);
  return clamp(Math.floor(position), low.block, high.block - 1);
}

const paceBetween = (from: Header, to: Header): number => (to.time - from.time) / (to.block - from.block);

/** Seconds a block: the median of the long stretches, which a halt in one of them does not move. NaN if there is none. */
function usualPace(known: readonly Header[]): number {
  const paces: number[] = [];
  let from: Header | undefined;
  for (const to of known) {
    if (from && to.block - from.block >= CLOSE_BLOCKS) paces.push(paceBetween(from, to));
    from = to;
  }
  return median(paces);
}

/** What is left of `first` within each of the others that agrees with those before it. Undefined if none does. */
function narrow(first: Bounds, others: readonly Bounds[]): Bounds | undefined {
  let left: Bounds | undefined;
  for (const [least, most] of others) {
    const [from, to]: Bounds = left ?? first;
    if (least < to && most > from) left = [Math.max(from, least), Math.min(to, most)];
  }
  return left;
}

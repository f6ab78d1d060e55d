import { useRef } from "preact/hooks";
import { useSite } from "../../data/site.ts";
import type { Coverage } from "../../data/sources.ts";
import { amount, count, duration, percent, UNKNOWN } from "../../format.ts";
import { Meter, Tile } from "../../ui/layout.tsx";
import { totalOf } from "./coverage.tsx";

/** The rate is taken over this long, so that it does not jump with each commit. */
const RATE_WINDOW_MS = 30_000;

interface Work {
  done: number;
  left: number;
}

/** The rate and the time left, by what this page has seen of the work. More of it may fall due all the while. */
function usePace({ done, left }: Work, unit: string): string {
  const atMs = useSite().checkedAtMs;
  const seen = useRef<(Work & { atMs: number })[]>([]);
  // Work that has gone back has begun again.
  const earlier = seen.current.filter((one) => one.atMs < atMs && one.done <= done);
  const recent = earlier.filter((one) => one.atMs >= atMs - RATE_WINDOW_MS || one === earlier.at(-1));
  seen.current = [...recent, { done, left, atMs }];
  const [first] = recent;
  if (!first) return "Measuring the rate…";

  const seconds = (atMs - first.atMs) / 1000;
  if (done === first.done) return `No progress in ${duration(seconds)}`;
  const rate = `${amount((done - first.done) / seconds)} ${unit}s/s`;
  const gain = (first.left - left) / seconds;
  return gain > 0 ? `${rate}, about ${duration(Math.ceil(left / gain))} left` : `${rate}, not gaining on the head`;
}

const Pace = ({ unit, ...work }: Work & { unit: string }) => <div>{usePace(work, unit)}</div>;

interface ProgressProps extends Work {
  label: string;
  /** What is counted. With it the tile has the rate and the time left, so it is for work that is under way. */
  unit?: string;
  /** What has been given up on, and so will never be done. */
  lost?: number;
}

export function Progress({ label, done, left, unit, lost = 0 }: ProgressProps) {
  if (done + left === 0) return <Tile label={label} value={UNKNOWN} note="Not started" />;
  // Rounded down, so that 100% is never said of a history with a hole.
  const share = Math.floor((1_000 * done) / (done + left + lost)) / 1_000;
  const ended = lost > 0 ? "The rest is accepted as lost" : "Nothing is missing";
  return (
    <Tile
      label={label}
      value={[percent(share, share < 1 ? 1 : 0), <Meter key="meter" value={share} />]}
      note={
        left > 0 ? [`${count(left)} to go`, unit && <Pace key="pace" done={done} left={left} unit={unit} />] : ended
      }
    />
  );
}

export const workIn = ({ stored, missing, lost }: Coverage) => ({
  done: totalOf(stored),
  left: totalOf(missing),
  lost: totalOf(lost),
});

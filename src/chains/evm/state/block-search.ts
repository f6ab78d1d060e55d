import type { Header } from "../chain.ts";
import { CLOSE_BLOCKS, guessBlock } from "./block-guess.ts";
import { isParent, type Timeline } from "./timeline.ts";

/** Both narrow the search, by adding to the timeline the block or one next to it. */
export interface Probes {
  header(block: number): Promise<unknown>;
  /** Reads the state there too, so that a right guess needs no second call. */
  read(block: number): Promise<unknown>;
  /** Called once a known block is so close that it guides the searches around as well as the right one will. */
  onClose?(): void;
}

/** A search nearly always ends within this many guesses. Where it does not, as in a halt, bisection bounds it. */
const GUESSES_BEFORE_BISECTING = 5;

/** From further away than this a guess is rarely exact, and a header is lighter than a read. */
const BLOCKS_WORTH_A_READ = 3_000;

/**
 * Finds the highest block whose timestamp is at most `instant`, and proves it: by its successor's time, or by the
 * chain's minimum spacing. The timeline must already hold some block after the instant.
 */
export async function findBlock(timeline: Timeline, instant: number, probes: Probes): Promise<Header> {
  for (let guesses = 0; ; guesses++) {
    const [low, high] = timeline.around(instant);
    if (!high) throw new RangeError("No block after the instant is known.");
    if (!low) {
      if (high.block === 0) throw new RangeError("The instant lies before the chain's first block.");
      await probes.header(Math.max(0, high.block - 1024 * 4 ** guesses));
      continue;
    }
    if (isParent(low.block, high) || timeline.rulesOutSuccessor(low, instant)) return low;

    if (guesses >= GUESSES_BEFORE_BISECTING && guesses % 2 === 1) {
      await probes.header(Math.floor((low.block + high.block) / 2));
      continue;
    }
    const guess = guessBlock(timeline, low, high, instant);
    const distance = Math.min(guess - low.block, high.block - guess);
    if (distance < CLOSE_BLOCKS) probes.onClose?.();
    const promising = distance <= BLOCKS_WORTH_A_READ || timeline.isRegular(low, high);
    const provableAlone =
      guess + 1 === high.block || guess >= (timeline.spacing?.fromBlock ?? Number.POSITIVE_INFINITY);
    // Without a spacing both the block and its successor must be seen, and only the block needs reading.
    if (guess > low.block && provableAlone) await (promising ? probes.read(guess) : probes.header(guess));
    else await probes.header(guess + 1);
  }
}

/** Every 32nd point is searched first; each finer level then has known neighbours on both sides. */
const LEVELS = 5;
const STRIDE = 1 << LEVELS;

export interface Turn {
  index: number;
  /** The nearest points of coarser levels, which all have earlier turns. Their blocks make the first guess good. */
  after: number[];
}

/**
 * The order in which to start the searches of consecutive points, `lanes` at a time, so that they finish roughly in
 * order. Each level runs `lanes` of its own points ahead of the next finer level. A point's neighbours have then been
 * probed by the time it starts, and the coarsest level alone fills the lanes at the beginning.
 */
export function searchOrder(count: number, lanes: number): Turn[] {
  const turns = Array.from({ length: count }, (_, index) => {
    const stride = index === count - 1 || index % STRIDE === 0 ? STRIDE : index & -index;
    const after = stride === STRIDE ? [] : [index - stride, Math.min(count - 1, index + stride)];
    return { index, after, at: index - (lanes + 1) * stride };
  });
  return turns.sort((a, b) => a.at - b.at);
}

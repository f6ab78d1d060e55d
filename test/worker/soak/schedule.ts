import { uniform } from "../../../src/sim/random.ts";

export function randomFrom(seed) {
  let draws = 0;
  const next = () => uniform(seed, draws++);
  const below = (count) => Math.floor(next() * count);
  return { below, chance: (share) => next() < share, pick: (list) => list[below(list.length)] };
}

const ROUNDS = 5;

/** What may befall the Worker at one of its D1 or R2 operations. */
const MISHAPS = ["d1-error", "d1-error", "r2-error", "reset", "reset", "restore", "restore"];

/** All that will go wrong in one run. Which operation is the nth still depends on timing. */
export function scheduleOf(seed, world) {
  const random = randomFrom(seed);
  const changeAt = random.chance(0.5) ? random.below(ROUNDS) : null;
  const rounds = Array.from({ length: ROUNDS }, (_, round) => ({
    seconds: random.pick(world.leaps),
    ticks: random.pick([0, 1, 1, 1, 1, 2]),
    upstream: Object.entries(world.faults).map(([node, faults]) => [
      node,
      random.chance(0.4) ? random.pick(faults) : {},
    ]),
    mishaps: Array.from({ length: random.below(3) }, () => {
      const kind = random.pick(MISHAPS);
      const at = kind === "r2-error" ? "r2" : random.pick(["commit", "commit", "d1", kind === "reset" ? "r2" : "d1"]);
      return { kind, at, moment: random.pick(["before", "after"]), skip: random.below(at === "commit" ? 3 : 12) };
    }),
    backUp: round === 0 || random.chance(0.3),
    twin: random.chance(0.2),
    loseAlarms: random.chance(0.2),
    resetAnywhere: random.chance(0.2),
    /** Without a restart, the running objects keep the old code, as busy ones do after a deploy. */
    change: round === changeAt ? { restart: random.chance(0.6) } : null,
  }));
  return { plan: random.pick(["paid", "paid", "free"]), changes: changeAt !== null, rounds };
}

import { uniform } from "../../../src/sim/random.ts";

export function randomFrom(seed) {
  let draws = 0;
  const next = () => uniform(seed, draws++);
  const below = (count) => Math.floor(next() * count);
  return { below, chance: (share) => next() < share, pick: (list) => list[below(list.length)] };
}

const ROUNDS = 5;

/** Of the rounds in which a node has a fault, unless its world gives another. */
const FAULT_SHARE = 0.4;

/** How long the Worker works in a round, in seconds. The shortest end in the middle of a step. */
const SPANS = [0.1, 0.4, 1, 2, 3, 4, 6, 15];

/** What may befall the Worker, and at which of its operations. */
const MISHAPS = [
  ["store error", ["commit", "commit", "store", "store"]],
  ["store error", ["commit", "store"]],
  ["bucket error", ["bucket"]],
  ["reset", ["commit", "commit", "store", "bucket", "network"]],
  ["reset", ["commit", "store", "bucket"]],
  ["rewound database", ["commit", "commit", "store", "bucket"]],
  ["rewound database", ["commit", "store"]],
];

function mishapOf(random, world) {
  const [kind, operations] = random.pick([...MISHAPS, ...(world.mishaps ?? [])]);
  const at = random.pick(operations);
  return { kind, at, moment: random.pick(["before", "after"]), skip: random.below(at === "commit" ? 3 : 12) };
}

/** All that will go wrong in one run. */
export function scheduleOf(seed, world) {
  const random = randomFrom(seed);
  const changesAt = Array.from({ length: world.maxChanges ?? 1 }, () => random.below(2 * ROUNDS));
  const [backupAt, restoreAt] = random.chance(0.25) ? [random.below(3), 2 + random.below(3)] : [];
  const rounds = Array.from({ length: ROUNDS }, (_, round) => ({
    leap: random.pick(world.leaps),
    span: random.pick(SPANS),
    ticks: random.pick([0, 1, 1, 1, 1, 2]),
    upstream: Object.entries(world.faults).map(([node, faults]) => [
      node,
      random.chance(world.faultShares?.[node] ?? FAULT_SHARE) ? random.pick(faults) : null,
    ]),
    mishaps: Array.from({ length: random.below(3) }, () => mishapOf(random, world)),
    copyDatabase: round === 0 || random.chance(0.3),
    backup: round === backupAt,
    restore: round === restoreAt,
    twin: random.chance(0.2),
    loseAlarms: random.chance(0.2),
    resetAtEnd: random.chance(0.2),
    /** Without a restart, the running objects keep the old code, as busy ones do after a deploy. */
    change: changesAt.includes(round) ? { restart: random.chance(0.6) } : null,
  }));
  return { plan: random.pick(["paid", "paid", "free"]), rounds };
}

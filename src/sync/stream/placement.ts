// Where the events of a log lie. Each change commits with the rows that it is about, so a restore brings back both.
import { intersect, type Range, type Ranges, subtract, union } from "../../core/ranges.ts";

/** Ranges of the log's keys. The store has the events of every key that is not `pruned`. */
export interface Placement {
  /** The archive has these events too. */
  archived: Ranges;
  /** Only the archive has them. Part of `archived`. */
  pruned: Ranges;
  /** They were archived and have been replaced since, so the archive's are out of date. */
  stale: Ranges;
  /** Their file is missing or damaged. Part of `pruned`. */
  damaged: Ranges;
  /** The last positions archived and pruned, for a log whose keys do not tell. */
  archivedThrough: number;
  prunedThrough: number;
  /** The time up to which all was final when the archive last held all that was. */
  archivedTime?: number | null;
  /** The generation of the archive's `ChangesNote` that this state has taken into account. */
  knownChanges?: number;
}

export const ALL_IN_STORE: Placement = {
  archived: [],
  pruned: [],
  stale: [],
  damaged: [],
  archivedThrough: -1,
  prunedThrough: -1,
};

/** The store has been given other events for these keys, and the archive is yet to follow. */
export function withReplaced(placement: Placement, keys: Ranges): Placement {
  const { archived, pruned, stale, damaged } = placement;
  return {
    ...placement,
    archived: subtract(archived, keys),
    pruned: subtract(pruned, keys),
    damaged: subtract(damaged, keys),
    stale: union(stale, intersect(archived, keys)),
  };
}

export function withPruned(placement: Placement, keys: Range): Placement {
  return { ...placement, archived: union(placement.archived, [keys]), pruned: union(placement.pruned, [keys]) };
}

/** Whether the loss of a file with these keys has been noted, and so fails health already. */
export function isKnownDamage({ pruned, damaged }: Placement, keys: Range): boolean {
  const lost = intersect([keys], pruned);
  return lost.length > 0 && subtract(lost, damaged).length === 0;
}

export function keysOfPositions(positions: Ranges, keysPerPosition: number): Ranges {
  return positions.map(([from, to]) => [from * keysPerPosition, to * keysPerPosition]);
}

/** The positions that may have any of these keys. */
export function positionsOfKeys(keys: Ranges, keysPerPosition: number): Ranges {
  if (keysPerPosition === 0) return keys.length > 0 ? [[0, Number.MAX_SAFE_INTEGER]] : [];
  return union(keys.map(([from, to]) => [Math.floor(from / keysPerPosition), Math.ceil(to / keysPerPosition)]));
}

/** Which of the stored positions are in the archive, and which of those have left the store. */
export function placedPositions(placement: Placement, stored: Ranges, keysPerPosition: number) {
  const { archivedThrough, prunedThrough } = placement;
  const positions = (keys: Ranges, through: number) =>
    intersect(stored, keysPerPosition === 0 ? [[0, through + 1]] : positionsOfKeys(keys, keysPerPosition));
  return {
    archived: positions(subtract(placement.archived, placement.damaged), Math.max(archivedThrough, prunedThrough)),
    pruned: positions(placement.pruned, prunedThrough),
  };
}

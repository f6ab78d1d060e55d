import type { Command } from "../../core/commands.ts";
import { RefusedError } from "../../core/errors.ts";
import { between, intersect, type Ranges, subtract, union } from "../../core/ranges.ts";
import { NEVER } from "../../core/time.ts";
import type { Moment } from "../../runtime/source.ts";
import { startAudit } from "./audit.ts";
import { leftOut } from "./config-change.ts";
import { pointsWithin, samplePoints } from "./grid.ts";
import { type GridState, storedPoints } from "./state.ts";
import { dueUntil, listNeeds } from "./status.ts";

/** Takes a state from `currentState`. */
export function applyGridCommand(state: GridState, command: Command, moment: Moment): GridState {
  if (command.name === "rebuild" || command.name === "bootstrap") {
    throw new RefusedError(`A sampled source has no events to ${command.name} from. \`run --force\` reads it again.`);
  }
  if (command.name === "drop") throw new RefusedError("A sampled source can only be dropped whole.");
  const points = pointsWithin([command.range ?? [0, NEVER]], state.interval);
  const stored = intersect(storedPoints(state), points);

  switch (command.name) {
    case "reread":
      return { ...state, rereads: union(state.rereads, stored), failed: subtract(state.failed, points) };
    case "audit": {
      if (stored.length === 0) throw new RefusedError("No point is stored in that range.");
      const chosen = command.sample ? samplePoints(stored, state.interval, command.sample) : stored;
      return { ...state, audit: startAudit(state.audit, chosen, moment.now, true) };
    }
    case "accept":
      return accept(state, points, moment);
    case "unaccept": {
      const lost = union(
        ...state.groups.map(({ lost }) => lost),
        ...state.abandoned.map((some) => leftOut(state, some)),
      );
      if (intersect(lost, points).length === 0) throw new RefusedError("Nothing in that range was accepted as lost.");
      return {
        ...state,
        groups: state.groups.map((group) => ({ ...group, lost: subtract(group.lost, points) })),
        abandoned: state.abandoned.map((some) => ({ ...some, points: subtract(some.points, points) })),
      };
    }
  }
}

/** Gives up only on what is missing now: not on points yet to fall due, nor on series yet to be added. */
function accept(state: GridState, points: Ranges, { now }: Moment): GridState {
  const due = intersect(points, between(0, dueUntil(now, state)));
  const gaps = new Map(listNeeds(state).map(({ group, lacking }) => [group, intersect(lacking, due)]));
  if (union(...gaps.values(), intersect(state.rereads, points)).length === 0) {
    throw new RefusedError("Nothing is known to be missing in that range. `status` lists the gaps.");
  }
  return {
    ...state,
    groups: state.groups.map((group) => ({
      ...group,
      lost: union(group.lost, gaps.get(group) ?? [], intersect(state.reorged, points)),
    })),
    rereads: subtract(state.rereads, points),
    reorged: subtract(state.reorged, points),
    failed: subtract(state.failed, points),
  };
}

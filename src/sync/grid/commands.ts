import type { Command } from "../../core/commands.ts";
import { RefusedError } from "../../core/errors.ts";
import { between, intersect, type Ranges, subtract, union } from "../../core/ranges.ts";
import { NEVER } from "../../core/time.ts";
import type { Moment } from "../../runtime/source.ts";
import { startAudit } from "./audit.ts";
import { pointsWithin, samplePoints } from "./grid.ts";
import { type GridState, heldPoints } from "./state.ts";
import { dueUntil, needsOf } from "./status.ts";

/** Takes a state from `currentState`. */
export function applyGridCommand(state: GridState, command: Command, moment: Moment): GridState {
  if (command.name === "rebuild" || command.name === "bootstrap") {
    throw new RefusedError(`A sampled source has no events to ${command.name} from. \`run --force\` reads it again.`);
  }
  const points = pointsWithin([command.range ?? [0, NEVER]], state.interval);
  const held = intersect(heldPoints(state), points);

  switch (command.name) {
    case "reread":
      return { ...state, rereads: union(state.rereads, held), failed: subtract(state.failed, points) };
    case "audit": {
      if (held.length === 0) throw new RefusedError("No point is stored in that range.");
      const chosen = command.sample ? samplePoints(held, state.interval, command.sample) : held;
      return { ...state, audit: startAudit(state.audit, chosen, moment.now) };
    }
    case "accept":
      return accept(state, points, moment);
    case "unaccept": {
      if (!state.cohorts.some(({ lost }) => intersect(lost, points).length > 0)) {
        throw new RefusedError("Nothing in that range was accepted as lost.");
      }
      return { ...state, cohorts: state.cohorts.map((cohort) => ({ ...cohort, lost: subtract(cohort.lost, points) })) };
    }
  }
}

/** Gives up only on what is missing now: not on points yet to fall due, nor on series yet to be added. */
function accept(state: GridState, points: Ranges, { now, settings }: Moment): GridState {
  const due = intersect(points, between(0, dueUntil(now, state.interval, settings.FINALITY_SECONDS)));
  const gaps = new Map(needsOf(state).map(({ cohort, lacking }) => [cohort, intersect(lacking, due)]));
  if (union(...gaps.values(), intersect(state.rereads, points)).length === 0) {
    throw new RefusedError("Nothing is known to be missing in that range. `status` lists the gaps.");
  }
  return {
    ...state,
    cohorts: state.cohorts.map((cohort) => ({ ...cohort, lost: union(cohort.lost, gaps.get(cohort) ?? []) })),
    rereads: subtract(state.rereads, points),
    failed: subtract(state.failed, points),
  };
}

// Files are replaced some time after the database has changed, and stay replaced when the database is restored. So each
// change is announced in R2 first: for the archive's readers, and for a database that no longer knows of it.
import { isEqual } from "es-toolkit";
import { type ChangesNote, changesOf, loadChanges } from "../../store/archive/changes.ts";
import { type StoredManifest, saveManifest } from "../../store/archive/manifest.ts";
import type { StreamStep } from "./definition.ts";
import { rollBack } from "./rollback.ts";
import { outdated, type StreamState } from "./state.ts";

const FORKS_KEPT = 100;

interface Change {
  replacesEvents: boolean;
  /** Of a reorg. */
  ancestor: number | undefined;
}

/** How the database has moved away from what is archived, if it has. */
function pendingChange<Event, State extends StreamState>(step: StreamStep<Event, State>): Change | undefined {
  const { state, log, definition } = step;
  const { archived, stale } = state.placement;
  const staleEnd = stale.at(-1)?.[1];
  if (staleEnd === undefined) {
    const hasTables = archived.length > 0 && definition.projection?.appendOnly?.length;
    return hasTables && (state.rebuild || state.appendOnly?.isOutdated)
      ? { replacesEvents: false, ancestor: undefined }
      : undefined;
  }
  return { replacesEvents: true, ancestor: staleEnd > log.endKey(state) + 1 ? state.reorgs?.[0]?.to : undefined };
}

/** It lasts as long as the source's object. */
export class ArchiveChanges {
  /** Counts the announcements. After each, the archive is incomplete until a cycle has ended. */
  count = 0;
  #announced: Change | undefined;

  /**
   * Announces the database's pending change, and applies any earlier one that a restore has made it forget. Call it
   * before any file is replaced. With `check`, it looks for a restore though there is nothing to announce.
   */
  async reconcile<Event, State extends StreamState>(step: StreamStep<Event, State>, { check = false } = {}) {
    const isNew = (change: Change | undefined): change is Change => !!change && !isEqual(change, this.#announced);
    const stored = check || isNew(pendingChange(step)) ? await loadChanges(step.host.bucket, step.definition.id) : null;
    if (stored?.manifest.note) await followArchive(step, stored.manifest.note);
    const change = pendingChange(step);
    if (stored && isNew(change)) {
      await announce(step, change, stored);
      this.count += 1;
    }
    this.#announced = change;
  }
}

async function announce<Event, State extends StreamState>(
  step: StreamStep<Event, State>,
  { replacesEvents, ancestor }: Change,
  { manifest, etag }: StoredManifest<ChangesNote>,
): Promise<void> {
  const { replacedIn = 0, forks = [] } = manifest.note ?? {};
  const generation = manifest.generation + 1;
  const note = {
    replacedIn: replacesEvents ? generation : replacedIn,
    forks: ancestor === undefined ? forks : [...forks, { generation, ancestor }].slice(-FORKS_KEPT),
  };
  const saved = { manifest: { ...manifest, generation, note }, etag };
  await saveManifest(step.host.bucket, changesOf(step.definition.id), saved);
  if (replacesEvents) await step.commit({ placement: { ...step.state.placement, knownChanges: generation } });
}

/**
 * After a restore, the tables may be made of pruned events that the archive has replaced, and so may a driver's rows.
 */
async function followArchive<Event, State extends StreamState>(
  step: StreamStep<Event, State>,
  { replacedIn, forks }: ChangesNote,
): Promise<void> {
  const { knownChanges = 0 } = step.state.placement;
  if (replacedIn === knownChanges) return;
  const ancestor = Math.min(...forks.filter(({ generation }) => generation > knownChanges).map((one) => one.ancestor));
  if (ancestor < step.state.cursor) await rollBack(step, ancestor);
  const { state, definition } = step;
  const isAffected = definition.projection && state.placement.pruned.length > 0;
  const placement = { ...state.placement, knownChanges: replacedIn };
  await step.commit({ placement, ...(isAffected && outdated(state)) });
}

// The record, in R2, of the times that a source has changed history which it had archived. It is stored as a manifest
// without files, so it is fenced, renamed, backed up and dropped with the others, and outlasts a restore.
import { loadManifest, type ManifestName, type StoredManifest } from "./manifest.ts";

export interface ChangesNote {
  /** The generation that last told of other raw events, and not just of other tables. */
  replacedIn: number;
  /** The latest reorgs that reached into the archive: the generation that told of each, and the last position kept. */
  forks: { generation: number; ancestor: number }[];
}

export const changesOf = (source: string): ManifestName => ({ source, table: "_changes" });

export const loadChanges = (bucket: R2Bucket, source: string): Promise<StoredManifest<ChangesNote>> =>
  loadManifest(bucket, changesOf(source));

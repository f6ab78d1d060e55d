// A source's part of the archive, as a whole. Files keep their keys when a source is renamed: only its manifests move.
import { difference, union } from "es-toolkit";
import type { TableOwner } from "../declared.ts";
import { isFenced } from "../errors.ts";
import { listAll } from "../objects.ts";
import {
  filesPrefix,
  keysOf,
  listManifests,
  loadManifest,
  type ManifestName,
  manifestKey,
  saveManifest,
} from "./manifest.ts";

async function listedKeys(bucket: R2Bucket, names: readonly ManifestName[]): Promise<string[]> {
  const stored = await Promise.all(names.map((name) => loadManifest(bucket, name)));
  return stored.flatMap(({ manifest }) => keysOf([...manifest.files, ...manifest.retired]));
}

/** The keys that the manifests of other sources list. One that had this id before it was renamed has files in its folder. */
export async function keysOfOthers(bucket: R2Bucket, source: string): Promise<string[]> {
  const others = (await listManifests(bucket)).filter((name) => name.source !== source);
  return listedKeys(bucket, others);
}

/** The keys of all that the source has in the archive. The manifests come last, since only they know of some files. */
export async function archivedObjects(bucket: R2Bucket, source: string): Promise<string[]> {
  const own = await listManifests(bucket, source);
  const inFolder = difference(keysOf(await listAll(bucket, filesPrefix(source))), await keysOfOthers(bucket, source));
  return [...union(await listedKeys(bucket, own), inFolder), ...own.map(manifestKey)];
}

/** Moves the manifests of the source's former id to its id. Call it once the database has taken over the rows. */
export async function takeOverArchive(bucket: R2Bucket, { id, formerId }: Pick<TableOwner, "id" | "formerId">) {
  if (formerId === undefined) return;
  for (const former of await listManifests(bucket, formerId)) {
    const { manifest, etag } = await loadManifest(bucket, former);
    if (etag === null) continue;
    const table = former.table.replace(new RegExp(`^${formerId}(?=_(logs|events)$)`), id);
    try {
      await saveManifest(bucket, { source: id, table }, { manifest, etag: null });
      await bucket.delete(manifestKey(former));
    } catch (error) {
      // Another object has moved it meanwhile.
      if (!isFenced(error)) throw error;
    }
  }
}

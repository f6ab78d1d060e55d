// What one source has archived of one table. It lives in R2 beside the files, so no restore of the database changes it.
import { clamp, delay, retry } from "es-toolkit";
import type { Range, Ranges } from "../../core/ranges.ts";
import { FencedError } from "../errors.ts";
import { isReadable, listObjects } from "../objects.ts";

export interface ArchivedFile {
  /** In R2. An object is never overwritten, and a key that has been retired is never used again. */
  key: string;
  /** From the position of its first row to just after that of its last. No two files share a position. */
  range: Range;
  /** The month of all its rows, such as `2027-01`. */
  month: string;
  rows: number;
  bytes: number;
  sha256: string;
}

export interface Manifest<Note = unknown> {
  /** Counts the times that it was saved. */
  generation: number;
  savedAtMs?: number;
  /** The positions of which the files hold every row, including those that have none. */
  covered: Ranges;
  /** The positions of damaged files that were removed, and have not been written again. */
  toRewrite?: Ranges;
  /** In order of position. */
  files: ArchivedFile[];
  /** Files that were replaced or abandoned, kept for readers of an earlier manifest. Nothing else is ever swept. */
  retired: { key: string; at: number }[];
  /** The writer's own, such as what the rows were made with. */
  note: Note | null;
}

/** What the list of the archive's tables takes from a note. */
export interface ListingNote {
  /** The time up to which the files hold everything. */
  through?: number | null;
  /** The files are being replaced, or made anew. */
  rebuilding?: boolean;
  /** The table has left the archive. */
  unlisted?: boolean;
  /** Further sources that the rows are made from. */
  sources?: readonly string[];
}

export const keysOf = (files: readonly { key: string }[]): string[] => files.map(({ key }) => key);

export interface ManifestName {
  source: string;
  table: string;
}

/** Each source has a folder under `archive/`. No id has an underscore, so none can clash with this one. */
const PREFIX = "archive/_manifests/";
const SUFFIX = ".json";

export const manifestKey = ({ source, table }: ManifestName): string => `${PREFIX}${source}/${table}${SUFFIX}`;

/** Begins the key of each file that is written under this id. */
export const filesPrefix = (source: string): string => `archive/${source}/`;

export interface StoredManifest<Note = unknown> {
  manifest: Manifest<Note>;
  /** Null if none has been saved. */
  etag: string | null;
}

export async function loadManifest<Note>(bucket: R2Bucket, name: ManifestName): Promise<StoredManifest<Note>> {
  const object = await bucket.get(manifestKey(name));
  if (object) return { manifest: await object.json(), etag: object.etag };
  return { manifest: { generation: 0, covered: [], files: [], retired: [], note: null }, etag: null };
}

/** R2 takes one write a second to a key, and refuses a further one with this code. */
const TOO_MANY_WRITES = /\b10058\b/;
const SAVE_EVERY_MS = 1_100;

/** A local bucket whose content is gone still knows the key, and would refuse a first manifest under it. */
async function etagIfLost(bucket: R2Bucket, key: string): Promise<string | undefined> {
  const listed = await bucket.head(key);
  return listed && !(await isReadable(bucket, key)) ? listed.etag : undefined;
}

/** Replaces the manifest, unless that is no longer the one with this ETag. Gives the new ETag. */
export async function saveManifest(
  bucket: R2Bucket,
  name: ManifestName,
  { manifest, etag }: StoredManifest,
): Promise<string> {
  if (etag !== null) await delay(clamp((manifest.savedAtMs ?? 0) + SAVE_EVERY_MS - Date.now(), 0, SAVE_EVERY_MS));
  manifest.savedAtMs = Date.now();
  const replaced = etag ?? (await etagIfLost(bucket, manifestKey(name)));
  const onlyIf = replaced ? { etagMatches: replaced } : { etagDoesNotMatch: "*" };
  const saved = await retry(() => bucket.put(manifestKey(name), JSON.stringify(manifest), { onlyIf }), {
    retries: 2,
    delay: SAVE_EVERY_MS,
    shouldRetry: (error) => TOO_MANY_WRITES.test(String(error)),
  });
  if (!saved) throw new FencedError(`Another instance has changed the archive of ${name.table}.`);
  return saved.etag;
}

/** Of one source, or of all. */
export async function listManifests(bucket: R2Bucket, source?: string): Promise<ManifestName[]> {
  const folder = source === undefined ? "" : `${source}/`;
  return [...(await listObjects(bucket, PREFIX + folder)).keys()].map((rest) => {
    const [owner, table] = (folder + rest).slice(0, -SUFFIX.length).split("/") as [string, string];
    return { source: owner, table };
  });
}

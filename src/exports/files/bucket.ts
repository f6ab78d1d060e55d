import { IsolateCache } from "../../core/cache.ts";
import { digest } from "../../core/digest.ts";
import type { Mark } from "../../core/freshness.ts";
import type { LogCursor } from "../../store/commit-log.ts";
import { isReadable } from "../../store/objects.ts";
import type { Layout } from "./file-set.ts";

// Files are stored under the hash of their content and never changed. One manifest says which are current, and
// replacing it publishes them all at once, so no reader sees half of an update.

const MANIFEST_KEY = "manifest.json";
export const OBJECT_PREFIX = "objects/";

export interface FileEntry {
  /** The hash of the content. */
  object: string;
  /** The hash of what it was built from, besides the data. */
  recipe: string;
  mark: Mark;
  /** The sources whose data the file holds. Empty, or absent, for a file that speaks of every public source. */
  sources?: readonly string[];
  freshnessField?: string;
  layout?: Layout;
}

export interface Manifest {
  format: 1;
  publishedAtMs: number;
  /** By when the next cycle will have begun. */
  nextAt?: number;
  simulated: boolean;
  /** The last commit that the files are sure to include. */
  cursor: LogCursor | null;
  files: Record<string, FileEntry>;
}

export interface StoredManifest {
  manifest: Manifest;
  etag: string;
  uploadedMs: number;
}

/** The manifest that this isolate read last. Parsed, it takes about twice the room of its text. */
const lastRead = new IsolateCache<{ manifest: Manifest; etag: string; size: number }>(
  "manifest",
  ({ size }) => 2 * size,
);

/** Asks the bucket each time, but for the content only if that has changed. */
export async function readManifest(bucket: R2Bucket): Promise<StoredManifest | null> {
  let known = lastRead.get(MANIFEST_KEY);
  const object = await bucket.get(MANIFEST_KEY, { onlyIf: { etagDoesNotMatch: known?.etag } });
  if (!object) return null;
  const { etag, size, uploaded } = object;
  if (known?.etag !== etag) {
    known = lastRead.set(MANIFEST_KEY, { manifest: await (object as R2ObjectBody).json(), etag, size });
  }
  return { manifest: known.manifest, etag, uploadedMs: uploaded.getTime() };
}

/** When the files were last published, without reading the manifest, which grows with the number of series. */
export async function readPublishedAt(bucket: R2Bucket): Promise<number | null> {
  const object = await bucket.head(MANIFEST_KEY);
  return object && Math.floor(Number(object.customMetadata?.publishedAtMs ?? object.uploaded) / 1000);
}

/** The manifest that a publication replaces. One that is there but cannot be read counts as naming no files. */
export async function readReplacedManifest(bucket: R2Bucket): Promise<Partial<StoredManifest>> {
  const stored = await readManifest(bucket).catch((error: unknown) => {
    if (error instanceof SyntaxError) return null;
    throw error;
  });
  return stored ?? { etag: (await bucket.head(MANIFEST_KEY))?.etag };
}

/** Fails if someone else has published since `replacedEtag` was read. */
export async function writeManifest(bucket: R2Bucket, manifest: Manifest, replacedEtag?: string): Promise<void> {
  const onlyIf = replacedEtag ? { etagMatches: replacedEtag } : new Headers({ "if-none-match": "*" });
  const customMetadata = { publishedAtMs: String(manifest.publishedAtMs) };
  const written = await bucket.put(MANIFEST_KEY, JSON.stringify(manifest), { onlyIf, customMetadata });
  if (!written) throw new Error("Another instance published the files first.");
}

export function readObject(bucket: R2Bucket, object: string): Promise<R2ObjectBody | null> {
  return bucket.get(OBJECT_PREFIX + object);
}

/** Stores the content unless it is there, as after a publication that failed: R2 takes one write a second to a key. */
export async function writeObject(bucket: R2Bucket, content: object, current: string | undefined): Promise<string> {
  const text = JSON.stringify(content);
  const object = await digest(text);
  const key = OBJECT_PREFIX + object;
  if (object !== current && !(await isReadable(bucket, key))) await bucket.put(key, text);
  return object;
}

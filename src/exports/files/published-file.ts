import { IsolateCache } from "../../core/cache.ts";
import { freshnessAt } from "../../core/freshness.ts";
import { isoTime, isoTimeOrNull, NEVER } from "../../core/time.ts";
import { type FileEntry, type Manifest, readManifest, readObject } from "./bucket.ts";

export interface Published {
  entry: FileEntry;
  manifest: Manifest;
  /** The stored JSON, which says nothing of freshness. */
  bytes: Uint8Array;
}

/** By the hash of the content. */
const contents = new IsolateCache<Uint8Array>("file", ({ length }) => length);

async function readContent(bucket: R2Bucket, { object }: FileEntry): Promise<Uint8Array | undefined> {
  const known = contents.get(object);
  if (known) return known;
  const bytes = await (await readObject(bucket, object))?.bytes();
  // A local bucket that has lost an object's content gives none, and the next cycle writes it again under this name.
  return bytes?.length ? contents.set(object, bytes) : undefined;
}

export const parseFile = <Content>({ bytes }: Published): Content => JSON.parse(new TextDecoder().decode(bytes));

/** Reads a file from R2 alone. Gives "unpublished" before the first publication, and null for an unknown name. */
export async function readPublished(bucket: R2Bucket, name: string): Promise<Published | "unpublished" | null> {
  // Two publications between our two reads can remove the object; the newer manifest then names its successor.
  for (let attempt = 0; attempt < 2; attempt++) {
    const { manifest } = (await readManifest(bucket)) ?? {};
    if (!manifest) return "unpublished";
    const entry = Object.hasOwn(manifest.files, name) ? manifest.files[name] : undefined;
    if (!entry) return null;
    const bytes = await readContent(bucket, entry);
    if (bytes) return { entry, manifest, bytes };
  }
  throw new Error(`The file ${name} is gone from the bucket. The next cycle builds it again.`);
}

/**
 * The parts of the file as served: its freshness at this moment, and the times from which a saved copy can work out its own.
 * These are put in front of the stored text, which is parsed only to be laid out.
 */
export function stamp(published: Published, now: number, more: object = {}): (string | Uint8Array)[] {
  const { entry, manifest, bytes } = published;
  const { dueAt, staleAt } = entry.mark;
  const publishedAt = Math.floor(manifest.publishedAtMs / 1000);
  const head = {
    generatedAt: isoTime(publishedAt).replace("Z", entry.layout?.utc ?? "Z"),
    nextAt: isoTimeOrNull(manifest.nextAt),
    [entry.freshnessField ?? "freshness"]: freshnessAt(entry.mark, now),
    dueAt: isoTimeOrNull(dueAt === null ? null : Math.min(dueAt, NEVER)),
    staleAt: isoTime(Math.min(staleAt || publishedAt, NEVER)),
    ...(manifest.simulated && { simulated: true }),
    ...more,
  };
  if (entry.layout)
    return [JSON.stringify({ ...head, ...parseFile<object>(published) }, null, entry.layout.indent), "\n"];
  return [`${JSON.stringify(head).slice(0, -1)},`, bytes.subarray(1), "\n"];
}

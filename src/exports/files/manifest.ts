import { freshnessAt } from "../../core/freshness.ts";
import { isoTime, isoTimeOrNull, NEVER } from "../../core/time.ts";
import { type FileEntry, type Manifest, readManifest, readObject } from "./bucket.ts";

export interface Published {
  entry: FileEntry;
  manifest: Manifest;
  /** The stored JSON, which says nothing of freshness. */
  text: string;
}

/** Reads a file from R2 alone. Gives "unpublished" before the first publication, and null for an unknown name. */
export async function readPublished(bucket: R2Bucket, name: string): Promise<Published | "unpublished" | null> {
  // Two publications between our two reads can remove the object; the newer manifest then names its successor.
  for (let attempt = 0; attempt < 2; attempt++) {
    const { manifest } = (await readManifest(bucket)) ?? {};
    if (!manifest) return "unpublished";
    const entry = Object.hasOwn(manifest.files, name) ? manifest.files[name] : undefined;
    if (!entry) return null;
    const object = await readObject(bucket, entry.object);
    if (object) return { entry, manifest, text: await object.text() };
  }
  throw new Error(`The file ${name} is gone from the bucket. The next cycle builds it again.`);
}

/**
 * The file as served: its freshness at this moment, and the times from which a saved copy can work out its own.
 * These are put in front of the stored text, which is parsed only to be laid out.
 */
export function stamp({ entry, manifest, text }: Published, now: number, more: object = {}): string {
  const { dueAt, staleAt } = entry.mark;
  const publishedAt = Math.floor(manifest.publishedAtMs / 1000);
  const head = JSON.stringify({
    generatedAt: isoTime(publishedAt).replace("Z", entry.layout?.utc ?? "Z"),
    nextAt: isoTimeOrNull(manifest.nextAt),
    [entry.freshnessField ?? "freshness"]: freshnessAt(entry.mark, now),
    dueAt: isoTimeOrNull(dueAt === null ? null : Math.min(dueAt, NEVER)),
    staleAt: isoTime(Math.min(staleAt || publishedAt, NEVER)),
    ...(manifest.simulated && { simulated: true }),
    ...more,
  });
  const whole = `${head.slice(0, -1)},${text.slice(1)}`;
  return `${entry.layout ? JSON.stringify(JSON.parse(whole), null, entry.layout.indent) : whole}\n`;
}

import { chunk } from "es-toolkit";

/** R2 deletes this many at a time. */
const KEYS_PER_DELETE = 1_000;

/** The upload time in ms of each object under the prefix, by the rest of its key. */
export async function listObjects(bucket: R2Bucket, prefix: string): Promise<Map<string, number>> {
  const found = new Map<string, number>();
  let cursor: string | undefined;
  do {
    const page = await bucket.list({ prefix, cursor });
    for (const { key, uploaded } of page.objects) found.set(key.slice(prefix.length), uploaded.getTime());
    cursor = page.truncated ? page.cursor : undefined;
  } while (cursor);
  return found;
}

export async function deleteObjects(bucket: R2Bucket, prefix: string, names: readonly string[]): Promise<void> {
  for (const some of chunk(names, KEYS_PER_DELETE)) await bucket.delete(some.map((name) => prefix + name));
}

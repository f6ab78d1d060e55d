import { chunk } from "es-toolkit";

/** R2 deletes this many at a time. */
const KEYS_PER_DELETE = 1_000;

export async function listAll(bucket: R2Bucket, prefix: string): Promise<R2Object[]> {
  const found: R2Object[] = [];
  let cursor: string | undefined;
  do {
    const page = await bucket.list({ prefix, cursor });
    found.push(...page.objects);
    cursor = page.truncated ? page.cursor : undefined;
  } while (cursor);
  return found;
}

/** The upload time in ms of each object under the prefix, by the rest of its key. */
export async function listObjects(bucket: R2Bucket, prefix: string): Promise<Map<string, number>> {
  const objects = await listAll(bucket, prefix);
  return new Map(objects.map(({ key, uploaded }) => [key.slice(prefix.length), uploaded.getTime()]));
}

/** Whether the object's content can be read. Local R2 goes on answering `list` and `head` for one whose file is gone. */
export async function isReadable(bucket: R2Bucket, key: string): Promise<boolean> {
  try {
    const object = await bucket.get(key, { range: { offset: 0, length: 1 } });
    await object?.arrayBuffer();
    return object !== null;
  } catch (error) {
    // An empty object has no first byte to ask for.
    if ((await bucket.head(key))?.size === 0) return true;
    throw error;
  }
}

export async function deleteObjects(bucket: R2Bucket, prefix: string, names: readonly string[]): Promise<void> {
  for (const some of chunk(names, KEYS_PER_DELETE)) await bucket.delete(some.map((name) => prefix + name));
}

// The calls that backup and restore share. Each is safe to repeat, so one that fails is tried again.
import { retry } from "es-toolkit";
import type { ListedObject } from "../../exports/backup/format.ts";
import { backoff } from "../../net/backoff.ts";
import type { ObjectList } from "../../server/routes/backup.ts";
import type { Client } from "../client.ts";
import { UsageError } from "../errors.ts";

/** Together some 15 seconds, which outlasts a deploy. */
const RETRIES = 8;

/** Enough to keep both ends busy, and few enough for the Worker's memory. */
const AT_ONCE = 3;

function explainMissingRoute(error: Error): never {
  if (!error.message.startsWith("There is no route")) throw error;
  throw new UsageError("That Worker runs a version without backups. Deploy this one first.");
}

export function withRetries<Result>(call: () => Promise<Result>): Promise<Result> {
  return retry(() => call().catch(explainMissingRoute), {
    retries: RETRIES,
    delay: (attempt) => backoff(attempt + 1, { baseMs: 250, maxMs: 4_000 }),
    shouldRetry: (error) => !(error instanceof UsageError),
  });
}

/** Works on a few items at a time. After a failure it begins no other, and throws once those under way have ended. */
export async function forEachAtOnce<Item>(items: Iterable<Item>, work: (item: Item) => Promise<void>): Promise<void> {
  // Leaving a loop closes a generator, for the other loops too.
  const queue = (function* () {
    yield* items;
  })();
  const loops = Array.from({ length: AT_ONCE }, async () => {
    for (const item of queue) await work(item);
  });
  await Promise.allSettled(loops);
  await Promise.all(loops);
}

export async function listBucket(client: Client): Promise<ListedObject[]> {
  const objects: ListedObject[] = [];
  let next: string | null = null;
  do {
    const path: string = `/admin/backup/objects${next ? `?cursor=${encodeURIComponent(next)}` : ""}`;
    const page = await withRetries(() => client.get<ObjectList>(path));
    objects.push(...page.objects);
    next = page.next;
  } while (next);
  return objects;
}

/** How far a backup or a restore has come. */
export type OnProgress = (doing: string, added?: { rows?: number; bytes?: number }) => void;

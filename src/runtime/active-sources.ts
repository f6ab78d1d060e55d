// Cloudflare may run several sources' objects in one isolate, and local workerd always does. They share its 128 MB.

/** An object that was reset in mid-step never says that it has finished. */
const FORGOTTEN_AFTER_MS = 60_000;

const busySinceMs = new Map<string, number>();

/** Notes that the source is at work, and counts the sources of this isolate that are, itself included. */
export function markActive(sourceId: string): number {
  busySinceMs.set(sourceId, Date.now());
  return [...busySinceMs.values()].filter((sinceMs) => Date.now() - sinceMs < FORGOTTEN_AFTER_MS).length;
}

export function markIdle(sourceId: string): void {
  busySinceMs.delete(sourceId);
}

/** Another config starts with no source at work. */
export function forgetActive(): void {
  busySinceMs.clear();
}

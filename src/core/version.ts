import type { Variables } from "./settings.ts";
import { NEVER } from "./time.ts";

/** When this version of the Worker was uploaded, or `NEVER` if its wrangler config lacks the binding. */
export function uploadTime({ CF_VERSION_METADATA: version }: Variables): number {
  const timestamp = (version as WorkerVersionMetadata | undefined)?.timestamp;
  return Math.floor(Date.parse(timestamp ?? "") / 1000) || NEVER;
}

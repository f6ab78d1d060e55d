// While a backup is being restored, a marker stands in place of the schema's fingerprint. Every request and step reads
// that anyway, so none can use the half-filled tables.
import { ConfigError } from "../core/errors.ts";
import type { Inspection } from "./store.ts";

export const RESTORING = "restoring:";

export const isRestoring = ({ fingerprint }: Inspection): boolean => fingerprint?.startsWith(RESTORING) === true;

export function refuseWhileRestoring(inspection: Inspection): void {
  if (!isRestoring(inspection)) return;
  throw new ConfigError("A backup is being restored. If that was interrupted, run the same `tidemark restore` again.");
}

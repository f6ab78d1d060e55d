// On a full disk workerd's objects stop without a word, since they can store neither an alarm nor the reason.
import { statfsSync } from "node:fs";
import { attempt } from "es-toolkit";

/** A commit or a file of the archive can take this much. */
const MIN_FREE_BYTES = 10_000_000;

/** Null while there is room. It names no path, since `/health` is public. */
export function diskProblem(folder: string): string | null {
  const [, disk] = attempt(() => statfsSync(folder));
  if (!disk || disk.bavail * disk.bsize >= MIN_FREE_BYTES) return null;
  return "The disk that holds the state folder is full. Free some space, and indexing goes on by itself.";
}

import type { ArchivedFile } from "./manifest.ts";

/** A file of less than this part of the full size is not worth a request of its own. */
const TINY = 1 / 32;

/**
 * The newest run of neighbouring files that should become one, or none. In the latest month a file waits until those
 * after it are as large as itself, so that a row is rewritten only a few times, and a mirror fetches it as seldom.
 */
export function runToMerge(files: readonly ArchivedFile[], maxBytes: number): ArchivedFile[] {
  const latestMonth = files.at(-1)?.month;
  let run: ArchivedFile[] = [];
  let bytes = 0;
  for (const file of files.toReversed()) {
    const isWorthIt = file.month !== latestMonth || file.bytes <= Math.max(bytes, maxBytes * TINY);
    if (file.month !== run[0]?.month || !isWorthIt || bytes + file.bytes > maxBytes) {
      if (run.length > 1) break;
      run = [];
      bytes = 0;
    }
    run.unshift(file);
    bytes += file.bytes;
  }
  return run.length > 1 ? run : [];
}

/**
 * The wait after so many failures in a row. It doubles from `baseMs` up to `maxMs`, less a random part of up to half,
 * so that callers who failed together do not return together.
 *
 * @example
 * await delay(backoff(3, { baseMs: 500, maxMs: 60_000 })); // 1 to 2 s
 */
export function backoff(failures: number, { baseMs, maxMs }: { baseMs: number; maxMs: number }): number {
  return Math.min(maxMs, baseMs * 2 ** (failures - 1)) * (1 - Math.random() / 2);
}

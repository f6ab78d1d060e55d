/** The positions from `from` up to, but not including, `to`. */
export type Range = readonly [from: number, to: number];

/** Sorted ranges that neither overlap nor touch. */
export type Ranges = readonly Range[];

/** Accepts ranges in any order, overlapping or empty. */
export function union(...sets: readonly (readonly Range[])[]): Ranges {
  // `flat` takes several times as long as `concat`.
  const sorted = ([] as Range[])
    .concat(...sets)
    .filter(([from, to]) => from < to)
    .sort((a, b) => a[0] - b[0]);
  const merged: [number, number][] = [];
  for (const [from, to] of sorted) {
    const last = merged.at(-1);
    if (last && from <= last[1]) last[1] = Math.max(last[1], to);
    else merged.push([from, to]);
  }
  return merged;
}

export function subtract(ranges: Ranges, removed: Ranges): Ranges {
  const rest: Range[] = [];
  let index = 0;
  for (let [from, to] of ranges) {
    for (let cut = removed[index]; cut && cut[0] < to; cut = removed[++index]) {
      if (cut[0] > from) rest.push([from, cut[0]]);
      from = Math.max(from, cut[1]);
      // This cut may reach into the next range too.
      if (cut[1] >= to) break;
    }
    if (from < to) rest.push([from, to]);
  }
  return rest;
}

export function intersect(a: Ranges, b: Ranges): Ranges {
  return subtract(a, subtract(a, b));
}

export function between(from: number, to: number): Ranges {
  return from < to ? [[from, to]] : [];
}

export function contains(ranges: Ranges, position: number): boolean {
  return ranges.some(([from, to]) => from <= position && position < to);
}

export function size(ranges: Ranges): number {
  return ranges.reduce((sum, [from, to]) => sum + to - from, 0);
}

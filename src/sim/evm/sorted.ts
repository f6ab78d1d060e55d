/** How many items pass, by bisection, where they pass the test up to some point and fail it after. */
export function countWhere<Item>(items: readonly Item[], passes: (item: Item) => boolean): number {
  let low = 0;
  let high = items.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(items[middle] as Item)) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** `findLast` for such items. */
export function lastWhere<Item>(items: readonly Item[], passes: (item: Item) => boolean): Item | undefined {
  const count = countWhere(items, passes);
  return count === 0 ? undefined : items[count - 1];
}

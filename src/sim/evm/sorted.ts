/** `findLast` by bisection, for items that pass the test up to some point and fail it after. */
export function lastWhere<Item>(items: readonly Item[], passes: (item: Item) => boolean): Item | undefined {
  let low = 0;
  let high = items.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(items[middle] as Item)) low = middle + 1;
    else high = middle;
  }
  return low === 0 ? undefined : items[low - 1];
}

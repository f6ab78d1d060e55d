/** Randomness addressed by key rather than drawn in sequence, so any block can be computed alone. */

const TWO_TO_32 = 2 ** 32;

function avalanche(value: number): number {
  const once = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return twice ^ (twice >>> 16);
}

/** Thirty-two bits, as a signed integer, for a seed and any safe-integer key. */
export function hash(seed: number, key: number): number {
  return avalanche(avalanche(seed ^ Math.imul(key | 0, 0x9e3779b1)) + ((key / TWO_TO_32) | 0));
}

/** An independent seed for each name. */
export function derive(seed: number, name: string): number {
  return [...name].reduce((mixed, letter) => hash(mixed, letter.charCodeAt(0)), seed);
}

/** Uniform in [0, 1). */
export function uniform(seed: number, key: number): number {
  return (hash(seed, key) >>> 0) / TWO_TO_32;
}

/** Close to a standard normal: the sum of a hash's four bytes, centred and scaled. */
export function normal(seed: number, key: number): number {
  const bits = hash(seed, key);
  return ((bits & 255) + ((bits >>> 8) & 255) + ((bits >>> 16) & 255) + (bits >>> 24) - 510) / 147.8;
}

/** Successes among `trials`, each with the given chance. Approximate for many trials. */
export function binomial(seed: number, key: number, trials: number, chance: number): number {
  if (trials > 16) {
    const mean = trials * chance;
    const drawn = Math.round(mean + normal(seed, key) * Math.sqrt(mean * (1 - chance)));
    return Math.min(trials, Math.max(0, drawn));
  }
  let successes = 0;
  for (let trial = 0; trial < trials; trial++) {
    if (uniform(hash(seed, key), trial) < chance) successes++;
  }
  return successes;
}

/** A continuous path within [-1, 1] that changes course at each whole `x`. */
export function wander(seed: number, x: number): number {
  const step = Math.floor(x);
  const from = uniform(seed, step);
  return 2 * (from + (uniform(seed, step + 1) - from) * (x - step)) - 1;
}

/** A repeatable stand-in for `Math.random`. */
export function sequence(seed: number): () => number {
  let drawn = 0;
  return () => uniform(seed, drawn++);
}

/** Hex digits, without a prefix, for `bytes` bytes (a multiple of four). */
export function randomHex(seed: number, bytes: number): string {
  let digits = "";
  for (let word = 0; word < bytes / 4; word++) {
    const bits = hash(seed, word);
    // The leading 1 keeps zeros in place, and small integers print fastest.
    digits += ((bits >>> 16) | 0x10000).toString(16).slice(1);
    digits += ((bits & 0xffff) | 0x10000).toString(16).slice(1);
  }
  return digits;
}

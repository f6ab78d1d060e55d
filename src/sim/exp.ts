/** `Math.exp` differs in its last bits from one JavaScript engine to the next; this gives the same on all. */
export function exp(x: number): number {
  const small = x / 1024;
  let result = 1 + small * (1 + (small / 2) * (1 + (small / 3) * (1 + small / 4)));
  for (let squarings = 0; squarings < 10; squarings++) result *= result;
  return result;
}

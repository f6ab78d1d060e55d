import { join } from "node:path";

/** The chain and the app are those of a test, and so have no types. */
export const anvilFile = (name: string): string => join(import.meta.dirname, "../../test/anvil", name);

/** Uniswap v2 and some tokens in anvil. Hold it with `await using`. */
export async function startDefiChain() {
  const { launch } = await import(anvilFile("start.ts"));
  const { defiChain } = await import(anvilFile("defi-chain.ts"));
  const { url, stop } = await launch();
  return { url: url as string, chain: await defiChain(url), [Symbol.asyncDispose]: stop };
}

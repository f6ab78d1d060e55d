import { exp } from "../exp.ts";
import { hash, uniform, wander } from "../random.ts";
import { MAX_LENGTH, type Output, type OutputType } from "./abi.ts";
import { DAY_MS, type Model, type Moment } from "./model.ts";

/** The model for a call that means nothing in particular: each output drifts within its type. */
export function walk(seed: number, types: OutputType[], decimals = 18): Model {
  const paths = types.map((type, index) => path(hash(seed, index), type, decimals));
  return (moment) => ({ status: "ok", outputs: paths.map((at) => at(moment)) });
}

function path(seed: number, { kind, bits }: OutputType, decimals: number): (moment: Moment) => Output {
  if (kind === "bool") return ({ block }) => uniform(seed, block) < 0.5;
  if (kind === "length") return ({ block }) => BigInt(MAX_LENGTH - (block % (MAX_LENGTH / 2)));

  const size = Math.min(exp(Math.LN10 * (decimals + 4 + 3 * uniform(seed, -1))), 2 ** (bits - 2));
  const [centre, swing] = kind === "int" ? [0, 0.9] : [0.6, 0.4];
  return ({ block, ms }) => {
    const days = ms / DAY_MS;
    const level = centre + swing * (0.8 * wander(seed, days / 7) + 0.2 * wander(seed + 1, days * 2));
    // The block number fills the low bits, so neighbours always differ and doubles lose digits.
    return (BigInt(Math.round(size * level)) & ~63n) | BigInt(block % 64);
  };
}

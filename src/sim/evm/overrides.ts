import { sortBy } from "es-toolkit";
import type { Output, OutputType } from "./abi.ts";
import { type Model, ok } from "./model.ts";
import { lastWhere } from "./sorted.ts";
import { covers, type SeriesOverride } from "./spec.ts";

/** Lays scripted failures and recorded readings over a model. */
export function withOverride(model: Model, types: OutputType[], override: SeriesOverride): Model {
  const { reverts = [], undecodable = [], readings = [] } = override;
  const recorded = sortBy(readings, [([block]) => block]).map(([block, raw]) => ({
    block,
    truth: ok(...outputsOf(raw, types)),
  }));

  return (moment) => {
    const { block } = moment;
    const revert = reverts.find((range) => covers(range, block));
    if (revert) return { status: "reverted", reason: revert.reason ?? null };
    if (undecodable.some((range) => covers(range, block))) return { status: "undecodable" };
    return lastWhere(recorded, (reading) => reading.block <= block)?.truth ?? model(moment);
  };
}

function outputsOf(raw: string | string[], types: OutputType[]): Output[] {
  return types.map(({ kind }, index) => {
    const value = BigInt(typeof raw === "string" ? raw : (raw[index] ?? 0));
    return kind === "bool" ? value !== 0n : value;
  });
}

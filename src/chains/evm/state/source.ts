import type { Address } from "viem";
import { z } from "zod";
import type { KnownTypes } from "../../../core/known-types.ts";
import { parseConfig } from "../../../core/parse-config.ts";
import { readUrls } from "../../../core/settings.ts";
import { DAY, type Duration, delay, duration, HOUR, MINUTE } from "../../../core/time.ts";
import type { Source } from "../../../runtime/source.ts";
import { applyGridCommand } from "../../../sync/grid/commands.ts";
import { GRID_TABLES } from "../../../sync/grid/point-table.ts";
import { currentState, gridStatus } from "../../../sync/grid/status.ts";
import { STATE_VERSION, upgradeGridState } from "../../../sync/grid/upgrade.ts";
import { MULTICALL3 } from "../calls/multicall.ts";
import { address, blockNumber, checkRpcUrlsVar, sourceFields } from "../config-fields.ts";
import type { EvmSource } from "./evm-source.ts";
import { EvmIndexer } from "./indexer.ts";
import { headReader } from "./latest.ts";
import { type BalanceConfig, type SeriesConfig, type SlotConfig, seriesSchema } from "./series.ts";
import { evmChecklists } from "./verify.ts";

type SeriesEntry = SeriesConfig | BalanceConfig | SlotConfig;

type OptionName<Entry> = Entry extends unknown ? keyof Entry : never;

/** Holds a call's arguments to its signature, and refuses an option that does not exist. */
type Checked<Entry extends SeriesEntry> = Entry extends unknown
  ? Pick<Entry, "id"> &
      (Entry extends { call: infer Signature } ? SeriesConfig<Signature> : BalanceConfig | SlotConfig) &
      Record<Exclude<keyof Entry, OptionName<SeriesEntry>>, "is not an option">
  : never;

export interface EvmConfig<Entry extends SeriesEntry = SeriesEntry> {
  id: string;
  /** The id that the source had before. It takes over what is stored under that id. */
  formerId?: string;
  chainId: number;
  /** The name of the variable that lists the archive nodes, such as `"BASE_RPC_URLS"`. Never the URLs themselves. */
  rpcUrlsVar: string;
  /** From `"1m"` to `"1d"`. Default `"1h"`. */
  interval?: Duration;
  /** The lag at which `/health` fails. Default `"3h"`. */
  maxLag?: Duration;
  /**
   * How long after its instant a point is read, or `"finalized"` to wait for the node's finalized block as well.
   * By default `FINALITY_SECONDS`.
   */
  finality?: Duration | "finalized";
  /**
   * Where the protocol rules out closer blocks, saying so saves a call for each point over 16,000 blocks old. Such a
   * point is read by number, so the node is trusted not to serve an abandoned block that far back.
   */
  minBlockSpacing?: { seconds: number; fromBlock?: number };
  /** Where Multicall3 is, if not at its usual address. */
  multicall?: Address;
  /**
   * How a read is shown to have run in the block asked for. By default both the block number and the time that it
   * sees must agree with the chain. Relax this only for chains whose calls see another time, or neither.
   */
  blockCheck?: "number-and-time" | "number" | "none";
  /**
   * Marks the source that `tidemark init` writes. While it has only the series that it came with, it is left out of a
   * config that has another source.
   */
  sample?: boolean;
  series: readonly Entry[] & NoInfer<readonly Checked<Entry>[]>;
}

export type { EvmSource };

/** The keys of the series in `template/tidemark.config.ts`. */
const SAMPLE_KEYS = ["o7mbzrcr", "vonkmeiy"];

const SPACING_HINT = "expected whole seconds, such as 12; leave it out if blocks can share a second";

const schema = z.strictObject({
  ...sourceFields,
  interval: duration.refine((seconds) => seconds >= MINUTE && seconds <= DAY, "expected 1m to 1d").default(HOUR),
  maxLag: duration.default(3 * HOUR),
  finality: z.union([z.literal("finalized"), delay], 'expected "finalized", or a duration such as "2m"').optional(),
  minBlockSpacing: z
    .strictObject({ seconds: z.int(SPACING_HINT).positive(SPACING_HINT), fromBlock: blockNumber.default(0) })
    .optional(),
  multicall: address.default(MULTICALL3),
  blockCheck: z
    .enum(["number-and-time", "number", "none"], 'expected "number-and-time", "number" or "none"')
    .default("number-and-time"),
  sample: z.boolean().default(false),
  series: z.array(seriesSchema).min(1, "expected at least one series"),
});

/**
 * Samples contract state on any EVM chain, at every multiple of an interval.
 *
 * @example
 * evm({
 *   id: "base",
 *   chainId: 8453,
 *   rpcUrlsVar: "BASE_RPC_URLS",
 *   series: [
 *     { id: "usdc.supply", address: USDC, call: "totalSupply() view returns (uint256)", decimals: 6 },
 *     { id: "treasury.eth", balance: TREASURY, decimals: 18 },
 *     { id: "pool.tick", address: POOL, slot: 0, offset: 20, type: "int24", decimals: 0 },
 *   ],
 * });
 */
export function evm<const Entry extends SeriesEntry, const Id extends string = string>(
  input: EvmConfig<Entry> & { id: Id },
): EvmSource & KnownTypes<Id, Entry["id"], Record<never, never>> {
  const path = `evm(${JSON.stringify(input?.id) ?? ""})`;
  const config = parseConfig(schema, input, path);
  checkRpcUrlsVar(config.rpcUrlsVar, path);

  const source: EvmSource = {
    id: config.id,
    formerId: config.formerId,
    isSample: config.sample && config.series.every(({ key }) => SAMPLE_KEYS.includes(key)),
    kind: "grid",
    identity: `evm:${config.chainId}`,
    maxLagSeconds: config.maxLag,
    endpointVariables: [config.rpcUrlsVar],
    tables: GRID_TABLES,
    chainId: config.chainId,
    interval: config.interval,
    finalitySeconds: typeof config.finality === "number" ? config.finality : null,
    requiresFinalized: config.finality === "finalized",
    stateVersion: STATE_VERSION,
    upgradeState: upgradeGridState,
    spacing: config.minBlockSpacing ?? null,
    multicall: config.multicall,
    blockCheck: config.blockCheck,
    series: config.series.map((series) => ({ ...series, source: config.id })),
    rpcUrls: (env) => readUrls(config.rpcUrlsVar, env, "archive node"),
    checkVariables: (env) => void source.rpcUrls(env),
    syncStatus: (state, moment) => gridStatus(currentState(source, state, moment), moment),
    applyCommand: (state, command, moment) => applyGridCommand(currentState(source, state, moment), command, moment),
    verifier: { checklists: (env) => evmChecklists(source, env) },
    openHead: (host) => headReader(source, host),
    open: (host) => new EvmIndexer(source, host),
  };
  return source as EvmSource & { id: Id };
}

/** Whether the source samples an EVM chain's state. One that follows the chain's events is not such a source. */
export const isEvm = (source: Pick<Source, "kind" | "identity">): source is EvmSource =>
  source.kind === "grid" && source.identity.startsWith("evm:");

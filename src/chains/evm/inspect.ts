// All that `tidemark add` needs of an EVM chain. The command line imports no other file of `chains/`.
import { type Address, type Hex, hexToString, zeroAddress } from "viem";
import { messageOf } from "../../core/errors.ts";
import { createLogger } from "../../core/log.ts";
import { endpointName, redactor } from "../../core/secrets.ts";
import { readSettings, type Variables } from "../../core/settings.ts";
import { send } from "../../net/http.ts";
import { fetchHead } from "./chain.ts";
import { fetchChainId, RpcClient } from "./rpc/client.ts";
import { NoValueError, Probe } from "./state/probe.ts";
import type { EvmSource } from "./state/source.ts";

export { address as addressSchema } from "./config-fields.ts";
export { fullSignature, isEvent } from "./events/abi.ts";
export { evmEvents, isEvmEvents } from "./events/source.ts";
export type { Probe } from "./state/probe.ts";
export { type SeriesConfig, seriesSchema } from "./state/series.ts";
export { type EvmSource, evm, isEvm } from "./state/source.ts";

export interface Token {
  decimals: number | undefined;
  symbol: string | undefined;
}

export function chainIdAt(url: string): Promise<number> {
  return fetchChainId({ send: (request) => send(url, { ...request, timeoutSeconds: 30 }) }).catch((error: unknown) => {
    throw new Error(`The node at ${endpointName(url)} could not be asked: ${redactor([url])(messageOf(error))}`);
  });
}

/** Uses the indexer's own client, so failover, the chain id check and redaction are those of a real run. */
export function withProbe<Result>(
  source: EvmSource,
  urls: string[],
  variables: Variables,
  work: (probe: Probe) => Promise<Result>,
): Promise<Result> {
  const settings = readSettings({ RPC_MAX_RETRIES: 2, ...variables });
  const redact = redactor(urls);
  const log = createLogger({ LOG_LEVEL: "error", LOG_FORMAT: "console" }, redact);
  const rpc = new RpcClient(urls, source.chainId, { settings, log, redact });
  return rpc.within({ requests: 5_000, seconds: 120 }, async () =>
    work(new Probe(rpc, source, await fetchHead(rpc, 0))),
  );
}

/** Undefined if the contract has no such function. A node that fails still throws. */
export function ask<Value>(probe: Probe, address: Address, name: string, output: string): Promise<Value | undefined> {
  return probe.view<Value>(address, name, output).catch((error: unknown) => {
    if (error instanceof NoValueError) return undefined;
    throw error;
  });
}

/** A few early tokens give theirs as `bytes32`. */
async function symbolAt(probe: Probe, address: Address): Promise<string | undefined> {
  const text =
    (await ask<string>(probe, address, "symbol", "string")) ??
    hexToString((await ask<Hex>(probe, address, "symbol", "bytes32")) ?? "0x");
  const printable = text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, "").trim();
  return printable.slice(0, 32).toWellFormed() || undefined;
}

export async function tokenAt(probe: Probe, address: Address): Promise<Token> {
  const [decimals, symbol] = await Promise.all([
    ask<bigint>(probe, address, "decimals", "uint256"),
    symbolAt(probe, address),
  ]);
  return { decimals: decimals !== undefined && decimals <= 77n ? Number(decimals) : undefined, symbol };
}

/** The token that an ERC-4626 vault holds, or null if the contract is no such vault. */
export async function fetchAsset(probe: Probe, vault: Address): Promise<Token | null> {
  const asset = await ask<Address>(probe, vault, "asset", "address");
  return asset && asset !== zeroAddress ? tokenAt(probe, asset) : null;
}

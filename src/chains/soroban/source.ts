import { z } from "zod";
import { ConfigError, parseConfig } from "../../core/errors.ts";
import { readUrls, type Variables } from "../../core/settings.ts";
import { type Duration, duration, MINUTE } from "../../core/time.ts";
import type { Source } from "../../runtime/source.ts";
import type { List } from "../../sync/stream/list.ts";
import { applySorobanCommand } from "./commands.ts";
import { eventFeed } from "./feed.ts";
import { CONTRACTS_PER_FILTER, MAX_FILTERS } from "./get-events.ts";
import { identityOf } from "./identity.ts";
import { SorobanIndexer } from "./indexer.ts";
import { eventList, LAST_LEDGER } from "./lists.ts";
import { warnOfMissingArchive } from "./preflight.ts";
import type { Projection } from "./projection.ts";
import { sorobanEvents, sorobanSnapshots } from "./schema.ts";
import { currentState, type SorobanState, sorobanStatus, type Wanted } from "./state.ts";
import { isAddress } from "./value.ts";

export interface StellarConfig {
  /** Default `"stellar"`. */
  id?: string;
  network: "mainnet" | "testnet" | { passphrase: string };
  /** The first ledger wanted: the one in which the contracts were deployed. */
  startLedger: number;
  /** The name of the variable that lists the RPC nodes. Default `"STELLAR_RPC_URLS"`. */
  rpcUrlsVar?: string;
  /** Likewise for archives, which are optional. Default `"STELLAR_ARCHIVE_RPC_URLS"`. */
  archiveUrlsVar?: string;
  /** The lag at which `/health` fails. Default `"60s"`. */
  maxLag?: Duration;
}

export interface SorobanConfig extends StellarConfig {
  /** Up to 25 contract ids. */
  contracts: readonly string[];
}

export interface SorobanSource extends Source<SorobanState>, Wanted {
  readonly lists: readonly List[];
  readonly passphrase: string;
  readonly rpcUrlsVar: string;
  readonly archiveUrlsVar: string;
  readonly projection: Projection | undefined;
  urls(env: Variables): { nodes: string[]; archives: string[] };
}

const PASSPHRASES = {
  mainnet: "Public Global Stellar Network ; September 2015",
  testnet: "Test SDF Network ; September 2015",
};

const MAX_CONTRACTS = CONTRACTS_PER_FILTER * MAX_FILTERS;
const LEDGER_HINT = "expected the number of a ledger";

export function contractId(hint = "expected a contract id: 56 characters that begin with C") {
  return z
    .string(hint)
    .trim()
    .toUpperCase()
    .refine((id) => id.startsWith("C") && isAddress(id), "expected a contract id: check it for a mistyped character");
}

export const stellarFields = {
  id: z.string().default("stellar"),
  network: z.union(
    [z.enum(["mainnet", "testnet"]), z.strictObject({ passphrase: z.string().min(1) })],
    'expected "mainnet", "testnet" or { passphrase }',
  ),
  startLedger: z.int(LEDGER_HINT).min(1, LEDGER_HINT).max(LAST_LEDGER, LEDGER_HINT),
  // Checked apart, where a refusal does not repeat the value.
  rpcUrlsVar: z.string().default("STELLAR_RPC_URLS"),
  archiveUrlsVar: z.string().default("STELLAR_ARCHIVE_RPC_URLS"),
  maxLag: duration.default(MINUTE),
};

const schema = z.strictObject({
  ...stellarFields,
  contracts: z
    .array(contractId())
    .min(1, "expected at least one contract")
    .max(MAX_CONTRACTS, `expected at most ${MAX_CONTRACTS} contracts: split them between sources`),
});

/** The source behind `soroban`, for protocols that project its events. */
export function sorobanSource(config: z.output<typeof schema>, projection?: Projection): SorobanSource {
  const { id, network, startLedger, rpcUrlsVar, archiveUrlsVar } = config;
  if (![rpcUrlsVar, archiveUrlsVar].every((name) => /^[A-Za-z_]\w*$/.test(name))) {
    throw new ConfigError(`rpcUrlsVar and archiveUrlsVar of ${id} must be names of variables: put the URLs in .env`);
  }
  const passphrase = typeof network === "string" ? PASSPHRASES[network] : network.passphrase;
  const wanted = { contracts: [...new Set(config.contracts)], startLedger, projected: projection !== undefined };

  const source: SorobanSource = {
    ...{ id, passphrase, rpcUrlsVar, archiveUrlsVar, projection, ...wanted },
    kind: "stream",
    identity: identityOf(passphrase),
    maxLagSeconds: config.maxLag,
    endpointVariables: [rpcUrlsVar, archiveUrlsVar],
    tables: [sorobanEvents, sorobanSnapshots, ...(projection?.tables ?? [])],
    derivedTables: projection?.tables,
    feed: eventFeed(wanted),
    urls: (env) => ({ nodes: readUrls(rpcUrlsVar, env, "Stellar RPC"), archives: readUrls(archiveUrlsVar, env) }),
    checkVariables: (env) => void source.urls(env),
    preflight: (env) => warnOfMissingArchive(config, env),
    syncStatus: (state) => sorobanStatus(currentState(state, wanted)),
    applyCommand: (state, command, { now }) => applySorobanCommand(currentState(state, wanted), command, now, wanted),
    open: (host) => new SorobanIndexer(source, host),
    lists: [eventList(id, wanted.contracts)],
  };
  return source;
}

/** Follows the events of any Soroban contracts. */
export function soroban(input: SorobanConfig): SorobanSource {
  return sorobanSource(parseConfig(schema, input, "soroban()"));
}

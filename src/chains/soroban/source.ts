import { z } from "zod";
import { ConfigError } from "../../core/errors.ts";
import { parseConfig } from "../../core/parse-config.ts";
import { isVariableName, readUrls, type Variables } from "../../core/settings.ts";
import { type Duration, duration, MINUTE } from "../../core/time.ts";
import { defineStream, type StreamSource } from "../../sync/stream/define.ts";
import type { List } from "../../sync/stream/list.ts";
import { planSorobanAudit } from "./audit.ts";
import { SorobanDriver } from "./driver.ts";
import { CONTRACTS_PER_FILTER, MAX_FILTERS } from "./get-events.ts";
import { describeEvent, eventList, LAST_LEDGER } from "./lists.ts";
import { type LogEntry, sorobanLog } from "./log.ts";
import { warnOfMissingArchive } from "./preflight.ts";
import { protocolProjection } from "./projection.ts";
import type { Protocol } from "./protocol.ts";
import { sorobanSnapshots } from "./schema.ts";
import { applySorobanCommand, INITIAL_STATE, type SorobanState, sorobanStatus } from "./state.ts";
import { upgradeSorobanState } from "./upgrade.ts";
import { isAddress } from "./value.ts";

export interface StellarConfig {
  /** Default `"stellar"`. */
  id?: string;
  /** The id under which its data was stored, after a rename. */
  formerId?: string;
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

export interface SorobanSource extends StreamSource<LogEntry, SorobanState> {
  readonly lists: readonly List[];
  readonly passphrase: string;
  readonly contracts: readonly string[];
  readonly startLedger: number;
  readonly rpcUrlsVar: string;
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
  formerId: z.string().optional(),
  network: z.union(
    [z.enum(["mainnet", "testnet"]), z.strictObject({ passphrase: z.string().min(1) })],
    'expected "mainnet", "testnet" or { passphrase }',
  ),
  startLedger: z.int(LEDGER_HINT).min(1, LEDGER_HINT).max(LAST_LEDGER, LEDGER_HINT),
  // Checked in `sorobanSource`, since zod's message would repeat the value, which may be a URL with a key.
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
export function sorobanSource(config: z.output<typeof schema>, protocol?: Protocol): SorobanSource {
  const { id, network, startLedger, rpcUrlsVar, archiveUrlsVar } = config;
  if (![rpcUrlsVar, archiveUrlsVar].every(isVariableName)) {
    throw new ConfigError(`rpcUrlsVar and archiveUrlsVar of ${id} must be names of variables: put the URLs in .env`);
  }
  const passphrase = typeof network === "string" ? PASSPHRASES[network] : network.passphrase;
  const contracts = [...new Set(config.contracts)];
  const readEndpoints = (env: Variables) => ({
    nodes: readUrls(rpcUrlsVar, env, "Stellar RPC"),
    archives: readUrls(archiveUrlsVar, env),
  });

  const stream = defineStream<LogEntry, SorobanState>({
    id,
    formerId: config.formerId,
    identity: `stellar:${passphrase}`,
    maxLagSeconds: config.maxLag,
    endpointVariables: [rpcUrlsVar, archiveUrlsVar],
    checkVariables: readEndpoints,
    unit: "ledger",
    start: startLedger,
    filters: contracts,
    log: sorobanLog,
    projection: protocol && protocolProjection(protocol),
    tables: [sorobanSnapshots, ...(protocol?.watcherTables ?? [])],
    exported: protocol !== undefined,
    feed: { topics: ["events"], present: (event) => ({ topic: "events", data: describeEvent(event) }) },
    initialState: INITIAL_STATE,
    syncStatus: sorobanStatus,
    applyCommand: applySorobanCommand,
    planAudit: planSorobanAudit,
    open: (host) => new SorobanDriver(host, { passphrase, urls: readEndpoints(host.env), archiveUrlsVar, protocol }),
  });
  return {
    ...stream,

    upgradeState: (old) => upgradeSorobanState(old, protocol !== undefined),
    preflight: (env) => warnOfMissingArchive(config, env),
    lists: [eventList(stream, contracts, startLedger)],
    passphrase,
    contracts,
    startLedger,
    rpcUrlsVar,
  };
}

/**
 * Follows the events of any Soroban contracts, and serves them at `/v1/soroban/{id}/events`.
 *
 * @example
 * defineConfig({ sources: [soroban({ network: "mainnet", startLedger: 66_000_000, contracts: ["CAS3…"] })] });
 */
export function soroban(input: SorobanConfig): SorobanSource {
  return sorobanSource(parseConfig(schema, input, "soroban()"));
}

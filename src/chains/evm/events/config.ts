import { uniq } from "es-toolkit";
import type { AbiEvent, Address } from "viem";
import { z } from "zod";
import { ConfigError, messageOf } from "../../../core/errors.ts";
import { suggest } from "../../../core/nearest.ts";
import { parseConfig, unknownOptions } from "../../../core/parse-config.ts";
import { DAY, type Duration, delay, duration, HOUR, MINUTE } from "../../../core/time.ts";
import { isUserTable, tableDefinition, type UserTable } from "../../../store/user-tables/table.ts";
import { retainSchema } from "../../../sync/append-only/model.ts";
import { address, blockNumber, checkRpcUrlsVar, sourceFields } from "../config-fields.ts";
import { abiSchema, eventsByName, findEvent, isEvent } from "./abi.ts";
import { type Check, isCheck } from "./checks/reconcile.ts";
import { resolveParameter } from "./factory.ts";
import { INCLUDABLE, type Includable } from "./included.ts";
import type { Subscription } from "./model.ts";
import { type EventSeriesConfig, type SeriesRule, seriesRule } from "./series/config.ts";
import { eventTopics, type ParsedContract, type ParsedFactory, subscribe } from "./subscriptions.ts";
import type { CheckedContracts, Contracts, Handler, Handlers } from "./types.ts";

export interface EvmEventsConfig<
  All extends Contracts = Contracts,
  Tables extends Record<string, UserTable> = Record<string, UserTable>,
> {
  id: string;
  /** The id that the source had before. It takes over what is stored under that id. */
  formerId?: string;
  chainId: number;
  /** The name of the variable that lists the nodes, such as `"ETH_RPC_URLS"`. Never the URLs themselves. */
  rpcUrlsVar: string;
  /**
   * By default the source follows the head, and rolls back after a reorg. With this it waits: for the node's
   * `"finalized"` or `"safe"` block, for a number of blocks, or until a block is of some age, such as `"2m"`.
   */
  finality?: "finalized" | "safe" | number | Duration;
  /** The lag at which `/health` fails. */
  maxLag?: Duration;
  /** Its data needs a bearer token. */
  private?: boolean;
  contracts: All & NoInfer<CheckedContracts<All>>;
  /** Those that the handlers use. */
  tables?: Tables;
  /** Handlers, under names such as `"Token:Transfer"`. Without it, each event gets a table of its own. */
  on?: NoInfer<Handlers<All, Tables>>;
  /** What `reconcile` gives. */
  checks?: readonly Check[];
  /** By table, how long its rows stay in the store once they are archived, such as `{ transfer: "30d" }`. */
  retain?: Record<string, Duration>;
  /** The time that each point of `series` adds up, from `"1m"` to `"1d"`. Default `"1h"`. */
  interval?: Duration;
  /** Sums and counts of events. With `on: {}` the source keeps these, and no tables. */
  series?: readonly NoInfer<EventSeriesConfig<All>>[];
}

export interface EventsConfig {
  id: string;
  formerId?: string;
  chainId: number;
  rpcUrlsVar: string;
  /** Null to follow the head. */
  finality: "finalized" | "safe" | { blocks: number } | { seconds: number } | null;
  /** In seconds. */
  maxLag?: number;
  private: boolean;
  /** As the config gave them. */
  contracts: Contracts;
  tables: UserTable[];
  /** By the subscription's name. Null if each event is to get a table of its own. */
  handlers: Record<string, Handler> | null;
  checks: Check[];
  /** In seconds, by table. */
  retain: Record<string, number>;
  /** In seconds. */
  interval: number;
  /** Each `event` is a subscription's name. */
  series: SeriesRule[];
  /** In the order of the config's contracts, which is the order in which they get a log that they share. */
  subscriptions: Subscription[];
}

/** Reports an error of `work` as what is wrong at that path. */
function attempt<T>(context: z.RefinementCtx, path: PropertyKey[], work: () => T): T {
  try {
    return work();
  } catch (error) {
    context.addIssue({ code: "custom", path, message: messageOf(error) });
    return z.NEVER;
  }
}

/** Parses with the schema that suits the input. A union would only say that none of them fits. */
function chosen<T>(choose: (input: unknown) => z.ZodType<T>) {
  return z.unknown().transform((input, context) => {
    const result = choose(input).safeParse(input, { error: unknownOptions });
    for (const issue of result.error?.issues ?? []) context.issues.push({ ...issue, input } as z.core.$ZodRawIssue);
    return result.data as T;
  });
}

function oneOrMany<T>(item: z.ZodType<T>) {
  const many = z.array(item).min(1, "expected at least one");
  return chosen<T[]>((input) => (Array.isArray(input) ? many : item.transform((one) => [one])));
}

const addressList = oneOrMany(z.string("expected an address, a list of them, or factory()").pipe(address)).transform(
  (list) => uniq(list.map((one) => one.toLowerCase() as Address)).sort(),
);

const addresses = chosen<Address[] | ParsedFactory>((input) =>
  typeof input === "object" && input !== null && !Array.isArray(input) ? factorySchema : addressList,
);

const block = z.preprocess((input) => (typeof input === "bigint" ? Number(input) : input), blockNumber).optional();

function blocks({ startBlock, endBlock }: { startBlock?: number; endBlock?: number }, context: z.RefinementCtx) {
  if (endBlock !== undefined && endBlock < (startBlock ?? 0)) {
    context.addIssue({ code: "custom", path: ["endBlock"], message: "expected startBlock or later" });
  }
  return { startBlock: startBlock ?? null, endBlock: endBlock ?? null };
}

const factorySchema: z.ZodType<ParsedFactory> = z
  .strictObject({
    address: addresses,
    event: z.custom<AbiEvent>(isEvent, "expected one event of an ABI, as viem's parseAbiItem or getAbiItem gives it"),
    parameter: oneOrMany(z.string("expected the name of the argument that holds the child's address")),
    startBlock: block,
    endBlock: block,
  })
  .transform((factory, context) => {
    const { event, parameter } = factory;
    const resolve = () => uniq(parameter.map((path) => resolveParameter(event, path))).sort();
    const parameters = attempt(context, ["parameter"], resolve);
    return { address: factory.address, event, parameters, ...blocks(factory, context) };
  });

function fieldList(part: keyof Includable) {
  const known = Object.keys(INCLUDABLE[part]);
  const error = ({ input }: { input: unknown }) => `there is no such field. ${suggest(String(input), known)}`;
  return z.array(z.enum(known, { error })).default([]);
}

const contractSchema = z
  .strictObject({
    abi: abiSchema,
    // An address that is there but undefined, as from a failed import, must not come to mean every contract.
    address: addresses.exactOptional(),
    startBlock: block,
    endBlock: block,
    filter: oneOrMany(z.strictObject({ event: z.string(), args: z.record(z.string(), z.unknown()) })).optional(),
    include: z
      .strictObject({ block: fieldList("block"), transaction: fieldList("transaction"), receipt: fieldList("receipt") })
      .prefault({}),
    includeTransactionReceipts: z.boolean().default(false),
  })
  .transform((contract, context): ParsedContract => {
    const { abi, include, filter = [] } = contract;
    const receipt = contract.includeTransactionReceipts ? Object.keys(INCLUDABLE.receipt) : include.receipt;
    const tidy = (fields: string[]) => uniq(fields).sort();
    const fields = { block: tidy(include.block), transaction: tidy(include.transaction), receipt: tidy(receipt) };
    const filters = filter.map(({ event: typed, args }) =>
      attempt(context, ["filter"], () => {
        const [name, event] = findEvent(abi, typed);
        return { event: name, topics: eventTopics(event, args) };
      }),
    );
    return {
      abi,
      address: contract.address ?? null,
      filters,
      include: Object.values(fields).flat().length > 0 ? fields : null,
      ...blocks(contract, context),
    };
  });

const FINALITY_HINT = 'expected "finalized", "safe", a number of blocks, or a duration such as "2m"';

const schema = z.strictObject({
  ...sourceFields,
  finality: z
    .union(
      [
        z.enum(["finalized", "safe"]),
        blockNumber.transform((count) => ({ blocks: count })),
        delay.transform((seconds) => ({ seconds })),
      ],
      FINALITY_HINT,
    )
    .optional(),
  maxLag: duration.optional(),
  private: z.boolean().default(false),
  contracts: z.record(z.string(), contractSchema, "expected contracts by name, such as { Token: { abi, address } }"),
  tables: z
    .record(
      z.string(),
      z.custom<UserTable>(isUserTable, "expected what table() gives"),
      "expected tables by name, such as { account }",
    )
    .default({}),
  on: z
    .record(
      z.string(),
      z.custom<Handler>((handler) => typeof handler === "function", "expected a function"),
    )
    .optional(),
  checks: z.array(z.custom<Check>(isCheck, "expected what reconcile() gives"), "expected a list").default([]),
  retain: retainSchema,
  interval: duration
    .refine((seconds) => seconds >= MINUTE && seconds <= DAY, { error: "expected 1m to 1d", abort: true })
    // A point that reached past midnight would make a day's total wrong.
    .refine((seconds) => DAY % seconds === 0, "expected one that divides a day, such as 15m or 6h")
    .default(HOUR),
  series: z.array(seriesRule, "expected a list of { id, event, value, decimals }").default([]),
});

/** The subscription's name for an event as it was typed at `path`. */
function resolveEvent(typed: string, contracts: Record<string, ParsedContract>, path: string): string {
  try {
    const [, contract = "", event] = /^(.*?):(.*)$/s.exec(typed) ?? [];
    if (event === undefined) throw new Error('expected a contract and an event, such as "Token:Transfer"');
    const options = Object.hasOwn(contracts, contract) ? contracts[contract] : undefined;
    if (!options) throw new Error(`there is no contract ${contract}. ${suggest(contract, Object.keys(contracts))}`);
    const [name, { anonymous }] = findEvent(options.abi, event);
    if (anonymous && !options.address) throw new Error("an anonymous event can only be found by an address");
    return `${contract}:${name}`;
  } catch (error) {
    throw new ConfigError(`${path}: ${messageOf(error)}`);
  }
}

/** The handlers by their subscriptions' names. */
function resolveHandlers(on: Record<string, Handler>, contracts: Record<string, ParsedContract>, path: string) {
  const handlers: Record<string, Handler> = {};
  for (const [typed, handler] of Object.entries(on)) {
    const place = `${path}.on[${JSON.stringify(typed)}]`;
    const name = resolveEvent(typed, contracts, place);
    if (handlers[name]) throw new ConfigError(`${place}: that event has a handler already`);
    handlers[name] = handler;
  }
  return handlers;
}

/** Throws a `ConfigError` that names what is wrong, and where. */
export function parseEventsConfig(input: unknown): EventsConfig {
  const given = Object(input) as EvmEventsConfig;
  const path = `evmEvents(${JSON.stringify(given.id) ?? ""})`;
  const { contracts, on, tables, finality = null, ...options } = parseConfig(schema, input, path);
  checkRpcUrlsVar(options.rpcUrlsVar, path);
  const misnamed = Object.keys(contracts).find((name) => !/^[A-Za-z]\w*$/.test(name));
  if (misnamed !== undefined) {
    throw new ConfigError(`${path}.contracts has "${misnamed}": expected a letter, then letters, digits and _`);
  }
  if (!on && Object.keys(tables).length > 0) throw new ConfigError(`${path} has tables, but no \`on\` to fill them.`);
  for (const [index, { table }] of options.checks.entries()) {
    const { name } = tableDefinition(table);
    const check = `${path}.checks[${index}] is of ${name}`;
    if (!Object.values(tables).includes(table)) throw new ConfigError(`${check}, which is not in \`tables\`.`);
    if (Object.hasOwn(options.retain, name)) {
      throw new ConfigError(
        `${check}, whose old rows \`retain\` would take out of its reach. Leave out one of the two.`,
      );
    }
  }

  const handlers = on ? resolveHandlers(on, contracts, path) : null;
  const series = options.series.map((rule, index) => {
    return { ...rule, event: resolveEvent(rule.event, contracts, `${path}.series[${index}].event`) };
  });
  const wanted = handlers && new Set([...Object.keys(handlers), ...series.map(({ event }) => event)]);
  const subscriptions = Object.entries(contracts).flatMap(([contract, parsed]) =>
    [...eventsByName(parsed.abi)]
      .filter(([name, { anonymous }]) => (wanted ? wanted.has(`${contract}:${name}`) : !anonymous || parsed.address))
      .map(([name, event]) => subscribe(contract, parsed, name, event)),
  );
  if (subscriptions.length === 0) {
    const fix = on ? "add a handler to `on`, or leave `on` out" : "give it a contract whose ABI has events";
    throw new ConfigError(`${path} has nothing to index: ${fix}.`);
  }
  return {
    ...options,
    finality,
    contracts: given.contracts,
    tables: uniq(Object.values(tables)),
    handlers,
    series,
    subscriptions,
  };
}

// What a config's author sees: handlers' names, events, rows and keys, all inferred from the ABIs and the tables.
import type {
  Abi,
  AbiEvent,
  AbiParameter,
  AbiParameterToPrimitiveType,
  Address,
  ContractFunctionArgs,
  ContractFunctionName,
  ContractFunctionParameters,
  ContractFunctionReturnType,
  Hex,
  MulticallContracts,
  MulticallResults,
  Narrow,
} from "viem";
import type { TableInsert, TableKey, TableRow, TableUpdate, UserTable } from "../../../store/user-tables/table.ts";
import type { Factory } from "./factory.ts";
import type { Includable } from "./included.ts";

type OneOrMany<T> = T | readonly T[];

type Flatten<T> = { [Key in keyof T]: T[Key] } & {};

export interface ContractConfig<ContractAbi extends Abi | readonly unknown[] = Abi | readonly unknown[]> {
  abi: ContractAbi;
  /** Leave it out for these events from any contract. */
  address?: OneOrMany<Address> | Factory;
  /** By default, the block in which the contract was deployed. */
  startBlock?: number;
  /** The last block to read. */
  endBlock?: number;
  /** Narrows an event to some values of its indexed arguments. A log has to pass one of its event's filters. */
  filter?: OneOrMany<EventFilter<EventsOf<ContractAbi>>>;
  /** Further fields for `event.block`, `event.transaction` and `event.transactionReceipt`. They cost requests. */
  include?: { [Part in keyof Includable]?: readonly (keyof Includable[Part])[] };
  /** Short for every field of the receipt. */
  includeTransactionReceipts?: boolean;
}

export type Contracts = Record<string, Omit<ContractConfig, "filter"> & { filter?: unknown }>;

/** Holds each contract's filter to its own ABI, and refuses an option that does not exist. */
export type CheckedContracts<All extends Contracts> = {
  [Name in keyof All]: ContractConfig<All[Name]["abi"]> &
    Record<Exclude<keyof All[Name], keyof ContractConfig>, "is not an option"> & {
      filter?: OnlyIndexed<All[Name]["filter"], EventFilter<EventsOf<All[Name]["abi"]>>>;
    };
};

type IndexedNames<Filter, Name> = Filter extends { event: infer Names; args: infer Args }
  ? Name extends Names
    ? keyof Args
    : never
  : never;

type OnlyIndexed<Given, Filter> = Given extends readonly unknown[]
  ? { [Index in keyof Given]: OnlyIndexed<Given[Index], Filter> }
  : Given extends { event: infer Name; args: infer Args }
    ? { args: Record<Exclude<keyof Args, IndexedNames<Filter, Name>>, "is not an indexed argument"> }
    : unknown;

/** An ABI from a JSON file has no literal types, and so may have any event. */
export type EventsOf<Items extends readonly unknown[]> = [Items[number]] extends [{ type: infer Type }]
  ? string extends Type
    ? AbiEvent
    : Extract<Items[number], AbiEvent>
  : AbiEvent;

type Word<Text> = Text extends `${infer First}${infer Rest}` ? ` ${First}${Rest}` : "";

type FormatParameter<Parameter extends AbiParameter, Full> = `${Parameter extends {
  type: `tuple${infer Brackets}`;
  components: infer Members;
}
  ? `(${FormatParameters<Members, Full>})${Brackets}`
  : Parameter["type"]}${Full extends true
  ? `${Parameter extends { indexed: true } ? " indexed" : ""}${Parameter extends { name: infer Name } ? Word<Name> : ""}`
  : ""}`;

type FormatParameters<List, Full> = List extends readonly [infer First extends AbiParameter, ...infer Rest]
  ? Rest extends readonly []
    ? FormatParameter<First, Full>
    : `${FormatParameter<First, Full>}${Full extends true ? ", " : ","}${FormatParameters<Rest, Full>}`
  : "";

type Signature<Event extends AbiEvent, Full> = Event extends unknown
  ? `${Event["name"]}(${FormatParameters<Event["inputs"], Full>})`
  : never;

/** An overloaded event goes by its signature, in full or with its types alone. */
type EventName<Event extends AbiEvent, All extends AbiEvent> = string extends Event["name"]
  ? string
  : Signature<Extract<All, { name: Event["name"] }>, true> extends Signature<Event, true>
    ? Event["name"]
    : Signature<Event, true> | Signature<Event, false>;

export type Value<Input extends AbiParameter> = Input extends {
  indexed: true;
  type: "string" | "bytes" | "tuple" | `${string}]`;
}
  ? Hex
  : AbiParameterToPrimitiveType<Input>;

type Values<Inputs extends readonly AbiParameter[]> = { readonly [Index in keyof Inputs]: Value<Inputs[Index]> };

export type EventArgs<Inputs extends readonly AbiParameter[]> = number extends Inputs["length"]
  ? // biome-ignore lint/suspicious/noExplicitAny: nothing is known of an ABI that is not `as const`
    any
  : Inputs[number] extends { name: `${string}${infer _}` }
    ? "" extends Inputs[number]["name"]
      ? Values<Inputs>
      : { [Input in Inputs[number] as Input["name"] & string]: Value<Input> }
    : Values<Inputs>;

type FilterValue<Input extends AbiParameter> = Input["type"] extends "string" ? string : Value<Input>;

type EventFilter<Event extends AbiEvent, All extends AbiEvent = Event> = Event extends unknown
  ? {
      event: EventName<Event, All>;
      args: string extends Event["name"]
        ? Record<string, unknown>
        : {
            [Index in keyof Event["inputs"] as Event["inputs"][Index] extends { indexed: true }
              ? Event["inputs"][Index] extends { name: infer Name extends string }
                ? Name extends ""
                  ? Index
                  : Name
                : Index
              : never]?: OneOrMany<FilterValue<Event["inputs"][Index] & AbiParameter>> | null;
          };
    }
  : never;

type Fields<Part extends keyof Includable, Names> = {
  [Name in Names & keyof Includable[Part]]: Includable[Part][Name] extends (value: unknown) => infer T ? T : never;
};

type Included<Contract, Part extends keyof Includable> = Contract extends {
  include: Record<Part, readonly (infer Name)[]>;
}
  ? Name
  : never;

type Receipt<Names> = [Names] extends [never] ? unknown : { transactionReceipt: Fields<"receipt", Names> };

/** Addresses and hashes are in lower case. */
export type EvmEvent<Name = string, Args = unknown, Contract = unknown> = {
  /** Unique to the log on its chain, and in the order of the chain. */
  id: string;
  name: Name;
  args: Args;
  log: { address: Address; logIndex: number; topics: readonly Hex[]; data: Hex };
  block: Flatten<{ number: bigint; hash: Hex; timestamp: bigint } & Fields<"block", Included<Contract, "block">>>;
  transaction: Flatten<{ hash: Hex } & Fields<"transaction", Included<Contract, "transaction">>>;
} & Receipt<
  Contract extends { includeTransactionReceipts: true } ? keyof Includable["receipt"] : Included<Contract, "receipt">
>;

type Patch<T extends UserTable> = TableUpdate<T> | ((row: TableRow<T>) => TableUpdate<T>);

interface Insertion<T extends UserTable, Result, ResultOrNull> extends Promise<Result> {
  /** Leaves a row that exists as it is, and gives null for it. */
  onConflictDoNothing(): Promise<ResultOrNull>;
  /** Changes a row that exists instead. */
  onConflictDoUpdate(patch: Patch<T>): Promise<Result>;
}

/** Each call sees every earlier write. The rows that it gives are copies. */
export interface Db<Tables extends UserTable = UserTable> {
  find<T extends Tables>(table: T, key: NoInfer<TableKey<T>>): Promise<TableRow<T> | null>;
  insert<T extends Tables>(
    table: T,
  ): {
    values(rows: readonly TableInsert<T>[]): Insertion<T, TableRow<T>[], (TableRow<T> | null)[]>;
    values(row: TableInsert<T>): Insertion<T, TableRow<T>, TableRow<T> | null>;
  };
  /** The row must exist. */
  update<T extends Tables>(table: T, key: NoInfer<TableKey<T>>): { set(patch: Patch<T>): Promise<TableRow<T>> };
  /** Gives whether there was such a row. */
  delete<T extends Tables>(table: T, key: NoInfer<TableKey<T>>): Promise<boolean>;
}

type Mutability = "pure" | "view" | "nonpayable" | "payable";

/** viem's two actions, at one block. */
export interface Client {
  readContract<
    const ContractAbi extends Abi | readonly unknown[],
    Name extends ContractFunctionName<ContractAbi, Mutability>,
    const Args extends ContractFunctionArgs<ContractAbi, Mutability, Name>,
  >(
    call: ContractFunctionParameters<ContractAbi, Mutability, Name, Args> & { account?: Address },
  ): Promise<ContractFunctionReturnType<ContractAbi, Mutability, Name, Args>>;
  multicall<const Calls extends readonly unknown[], AllowFailure extends boolean = true>(options: {
    contracts: MulticallContracts<Narrow<Calls>, { mutability: Mutability }>;
    /** With false it gives the bare results, and throws if a call reverts. */
    allowFailure?: AllowFailure;
  }): Promise<MulticallResults<Calls, AllowFailure, { error: Error; mutability: Mutability }>>;
}

export interface Context<Tables extends UserTable = UserTable, All extends Contracts = Contracts> {
  db: Db<Tables>;
  client: Client;
  chain: { id: number };
  /** As the config gives them. */
  contracts: All;
}

export type Handler<Event = EvmEvent, HandlerContext = Context> = (input: {
  event: Event;
  context: HandlerContext;
}) => unknown;

type ContractEvents<
  Name extends string,
  Contract,
  Event extends AbiEvent,
  All extends AbiEvent = Event,
> = Event extends unknown
  ? { name: `${Name}:${EventName<Event, All>}`; event: EvmEvent<Event["name"], EventArgs<Event["inputs"]>, Contract> }
  : never;

/** Each handler's name, and the event that it is given. */
export type Events<All extends Contracts> = {
  [Entry in {
    [Name in keyof All & string]: ContractEvents<Name, All[Name], EventsOf<All[Name]["abi"]>>;
  }[keyof All & string] as Entry["name"]]: Entry["event"];
};

export type Handlers<All extends Contracts, Tables extends Record<string, UserTable>> = {
  [Name in keyof Events<All>]?: Handler<Events<All>[Name], Context<Tables[keyof Tables], All>>;
};

// The rows of an events source's tables by name, as types, for `tidemark/client`.
import type { AbiEvent, AbiParameter, Address, Hex } from "viem";
import type { SYSTEM_COLUMNS } from "../../../store/user-tables/definition.ts";
import type { TableRow, UserTable } from "../../../store/user-tables/table.ts";
import type { Contracts, EventsOf, Value } from "./types.ts";

type IsUpper<Letter extends string> = Letter extends Lowercase<Letter> ? false : true;
type IsLower<Letter extends string> = Letter extends Uppercase<Letter> ? false : true;
type First<Text extends string> = Text extends `${infer Letter}${string}` ? Letter : "";

type BeginsWord<Before extends string, Letter extends string, After extends string> =
  IsUpper<Letter> extends false
    ? false
    : Before extends `${number}`
      ? true
      : IsUpper<Before> extends true
        ? IsLower<After>
        : IsLower<Before>;

/** As the function `snakeCase`. */
type SnakeCase<Text extends string, Before extends string = "", Done extends string = ""> = string extends Text
  ? string
  : Text extends `${infer Letter}${infer Rest}`
    ? SnakeCase<
        Rest,
        Letter,
        `${Done}${BeginsWord<Before, Letter, First<Rest>> extends true ? "_" : ""}${Lowercase<Letter>}`
      >
    : Done;

interface LogColumns {
  block: number;
  logIndex: number;
  ts: number;
  transactionHash: Hex;
  address: Address;
}

type Reserved =
  | SnakeCase<keyof LogColumns>
  | "source"
  | "order"
  | "limit"
  | "cursor"
  | "format"
  | "_"
  | (typeof SYSTEM_COLUMNS)[number];

type Field<Input, Place extends string> = Input extends { name: infer Name extends `${string}${infer _}` }
  ? Name extends ""
    ? `arg${Place}`
    : SnakeCase<Name> extends Reserved
      ? `arg${Capitalize<Name>}`
      : Name
  : `arg${Place}`;

type EventRow<Inputs extends readonly AbiParameter[]> = LogColumns & {
  [Place in keyof Inputs & `${number}` as Field<Inputs[Place], Place>]: Value<Inputs[Place] & AbiParameter>;
};

type EventTable<Contract extends string, Event extends AbiEvent> = Event extends unknown
  ? string extends Event["name"]
    ? { name: string; row: Record<string, unknown> }
    : { name: SnakeCase<`${Contract}_${Event["name"]}`>; row: EventRow<Event["inputs"]> }
  : never;

/** A source that declares no tables has one for each event: see `eventTables`. */
export type RowsByTable<All extends Contracts, Tables extends Record<string, UserTable>> = [keyof Tables] extends [
  never,
]
  ? {
      [Table in {
        [Name in keyof All & string]: EventTable<Name, EventsOf<All[Name]["abi"]>>;
      }[keyof All & string] as Table["name"]]: Table["row"];
    }
  : { [Table in Tables[keyof Tables] as Table["_"]["name"]]: TableRow<Table> };

import { type MapEntry, plain, unwrap, type Value } from "./value.ts";

// Readers that check a value's types as well as its layout, since two revisions of an event can differ in nothing else.

export type Shape<Output> = (value: Value | undefined) => Output;

export class ShapeError extends Error {
  override name = "ShapeError";
  path = "";

  get description(): string {
    return `data${this.path} ${this.message}`;
  }
}

function inner<Inner>(type: string, value: Value | undefined): Inner {
  const found = (value as Record<string, unknown> | undefined)?.[type];
  if (found != null) return found as Inner;
  throw new ShapeError(`is ${value === undefined ? "missing" : unwrap(value)[0]} where ${type} was expected`);
}

export function within<Output>(place: string | number, shape: Shape<Output>, value: Value | undefined): Output {
  try {
    return shape(value);
  } catch (error) {
    if (error instanceof ShapeError) error.path = (typeof place === "number" ? `[${place}]` : `.${place}`) + error.path;
    throw error;
  }
}

export const bool: Shape<boolean> = (value) => inner("bool", value);
export const u32: Shape<number> = (value) => inner("u32", value);
export const address: Shape<string> = (value) => inner("address", value);
export const symbol: Shape<string> = (value) => inner("symbol", value);
export const text: Shape<string> = (value) => plain({ string: inner("string", value) }) as string;

/** For ids and times, which stay far below 2^53. */
export const u64: Shape<number> = (value) => {
  const number = Number(inner("u64", value));
  if (!Number.isSafeInteger(number)) throw new ShapeError("is too large to be an id or a time");
  return number;
};

/** An i128 that cannot be negative, as its digits. */
export const amount: Shape<string> = (value) => {
  const digits = inner<string>("i128", value);
  if (digits.startsWith("-")) throw new ShapeError("is negative");
  return digits;
};

export function list<Item>(item: Shape<Item>): Shape<Item[]> {
  return (value) => inner<Value[]>("vec", value).map((one, index) => within(index, item, one));
}

export function pairs<Key, Item>(keyShape: Shape<Key>, item: Shape<Item>): Shape<[Key, Item][]> {
  return (value) => inner<MapEntry[]>("map", value).map(({ key, val }) => [keyShape(key), item(val)]);
}

type Fields = Record<string, Shape<unknown>>;

type Read<Of extends Fields> = { [Name in keyof Of]: ReturnType<Of[Name]> };

/** A Vec of exactly these fields, in this order. */
export function tuple<Of extends Fields>(fields: Of): Shape<Read<Of>> {
  const entries = Object.entries(fields);
  return (value) => {
    const items = inner<Value[]>("vec", value);
    if (items.length !== entries.length) {
      throw new ShapeError(`has ${items.length} fields where ${entries.length} were expected`);
    }
    const output: Record<string, unknown> = {};
    for (const [index, [name, shape]] of entries.entries()) output[name] = within(index, shape, items[index]);
    return output as Read<Of>;
  };
}

/** A Map with symbols for keys, which are the fields' names in snake case. It may have others too. */
export function struct<Of extends Fields>(fields: Of): Shape<Read<Of>> {
  const entries = Object.entries(fields).map(
    ([name, shape]) => [name, name.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`), shape] as const,
  );
  return (value) => {
    const found = new Map(inner<MapEntry[]>("map", value).map(({ key, val }) => [(key as Named).symbol, val]));
    const output: Record<string, unknown> = {};
    for (const [name, key, shape] of entries) output[name] = within(key, shape, found.get(key));
    return output as Read<Of>;
  };
}

type Named = { symbol?: string };

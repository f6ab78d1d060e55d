// What each type of column takes, and how it is stored.
import type { Hex } from "viem";
import { isLowerCaseHex } from "../../core/hex.ts";
import { encodeBigint, MAX_BIGINT, MIN_BIGINT } from "./bigint.ts";

export interface ColumnValues {
  text: string;
  integer: number;
  real: number;
  boolean: boolean;
  hex: Hex;
  bigint: bigint;
  json: unknown;
}

export type ColumnTypeName = keyof ColumnValues;

export type Cell = string | number;

export interface ColumnType<Value = unknown> {
  sqlType: "text" | "integer" | "real";
  /** Completes "It takes …". */
  expected: string;
  /** The value as it will be read back, or undefined if the column cannot hold it. */
  accept(value: unknown): Value | undefined;
  encode(value: Value): Cell;
  /**
   * Until a rebuild ends, a column whose type has changed still has cells of the old type. Such a cell is converted if
   * that loses nothing, and is null otherwise.
   */
  decode(cell: Cell): Value | null;
}

/** Databases cut text at a NUL or refuse it, and replace half a surrogate pair. U+FDD0, a noncharacter, escapes both. */
const UNSAFE_CHARACTERS = /[\0\ufdd0\p{Surrogate}]/gu;
const ESCAPES = /\ufdd0([0-9a-f]{4})/g;
const escapeCharacter = (character: string) => `\ufdd0${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
const unescapeCharacter = (_: string, code: string) => String.fromCharCode(Number.parseInt(code, 16));

const HEX = /^0x[0-9a-f]*$/i;
const DECIMAL = /^\s*-?\d+$/;

function acceptHex(value: unknown): Hex | undefined {
  if (typeof value !== "string") return undefined;
  if (isLowerCaseHex(value)) return value;
  return HEX.test(value) ? (value.toLowerCase() as Hex) : undefined;
}

function acceptInteger(value: unknown): number | undefined {
  const number = typeof value === "bigint" ? Number(value) : value;
  // Adding 0 turns -0, which a database does not keep, into 0.
  return Number.isSafeInteger(number) ? (number as number) + 0 : undefined;
}

function acceptBigint(value: unknown): bigint | undefined {
  if (typeof value === "bigint") return value >= MIN_BIGINT && value <= MAX_BIGINT ? value : undefined;
  return Number.isSafeInteger(value) ? BigInt(value as number) : undefined;
}

const decodeBigint = (cell: Cell): bigint | null => (DECIMAL.test(String(cell)) ? BigInt(cell) : null);

/** In JSON a bigint is a string such as `"5n"`. A string that looks like one gets a further `n`. */
const LIKE_BIGINT = /^-?\d+n+$/;

function encodeJson(json: unknown): string {
  return JSON.stringify(json, (_, value) =>
    typeof value === "bigint" || (typeof value === "string" && LIKE_BIGINT.test(value)) ? `${value}n` : value,
  );
}

function decodeJson(cell: Cell): unknown {
  try {
    return JSON.parse(String(cell), (_, value) => {
      if (typeof value !== "string" || !LIKE_BIGINT.test(value)) return value;
      return value.endsWith("nn") ? value.slice(0, -1) : BigInt(value.slice(0, -1));
    });
  } catch {
    return null;
  }
}

/** JSON would write a Map as `{}` and NaN as null, and say nothing. */
function isJson(value: unknown, depth = 0): boolean {
  if (typeof value === "number") return Number.isFinite(value);
  if (typeof value !== "object" || value === null) return typeof value !== "function" && typeof value !== "symbol";
  if (depth > 100 || Symbol.toStringTag in value) return false;
  return Object.values(value).every((member) => isJson(member, depth + 1));
}

export const COLUMN_TYPES: { [Name in ColumnTypeName]: ColumnType<ColumnValues[Name]> } = {
  text: {
    sqlType: "text",
    expected: "a string",
    accept: (value) => (typeof value === "string" ? value : undefined),
    encode: (value) => value.replace(UNSAFE_CHARACTERS, escapeCharacter),
    decode: (cell) => String(cell).replace(ESCAPES, unescapeCharacter),
  },
  integer: {
    sqlType: "integer",
    expected: "a whole number within ±(2^53 - 1); for larger ones use t.bigint()",
    accept: acceptInteger,
    encode: (value) => value,
    decode: (cell) => acceptInteger(typeof cell === "number" ? cell : decodeBigint(cell)) ?? null,
  },
  real: {
    sqlType: "real",
    expected: "a finite number",
    accept: (value) => (Number.isFinite(value) ? (value as number) + 0 : undefined),
    encode: (value) => value,
    decode: (cell) => (typeof cell === "number" ? cell : (acceptInteger(decodeBigint(cell)) ?? null)),
  },
  boolean: {
    sqlType: "integer",
    expected: "true or false",
    accept: (value) => (typeof value === "boolean" ? value : undefined),
    encode: Number,
    decode: (cell) => (cell === 0 || cell === 1 ? cell === 1 : null),
  },
  hex: {
    sqlType: "text",
    expected: "0x followed by hexadecimal digits",
    accept: acceptHex,
    encode: (value) => value,
    decode: (cell) => acceptHex(cell) ?? null,
  },
  bigint: {
    sqlType: "text",
    expected: "a bigint from -(2^255) to 2^256 - 1",
    accept: acceptBigint,
    encode: encodeBigint,
    decode: decodeBigint,
  },
  json: {
    sqlType: "text",
    expected: "strings, finite numbers, bigints, booleans and null, and plain arrays and objects of them",
    accept: (value) => (isJson(value) ? decodeJson(encodeJson(value)) : undefined),
    encode: encodeJson,
    decode: decodeJson,
  },
};

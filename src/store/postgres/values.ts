// Converts between Postgres's own types and the cells that every store takes and gives.
import { Buffer } from "node:buffer";
import type { Column } from "drizzle-orm";
import type { FieldDef } from "pg";
import { affinity, type ColumnShape } from "../shape.ts";
import { encodeBigint } from "../user-tables/bigint.ts";

const TYPES = {
  integer: "bigint",
  real: "double precision",
  text: "text",
  blob: "bytea",
  numeric: "numeric",
  "integer boolean": "boolean",
  // Unlike `jsonb` it keeps the order of keys, and so gives back what was written.
  "text json": "json",
  "text bigint": "numeric(78,0)",
} as const;

/** As `format_type` prints it. */
export type PgType = (typeof TYPES)[keyof typeof TYPES];

export function pgType({ type, holds }: Pick<ColumnShape, "type" | "holds">): PgType {
  return TYPES[`${affinity(type)} ${holds}` as keyof typeof TYPES] ?? TYPES[affinity(type)];
}

export const typeOfColumn = (column: Column): PgType => pgType({ type: column.getSQLType(), holds: column.dataType });

/** Postgres refuses NUL in text. U+FDD1, a noncharacter, escapes it and itself, followed by four hexadecimal digits. */
const UNSAFE_IN_TEXT = /[\0\ufdd1]/g;
const ESCAPE = "\ufdd1";
const ESCAPES = /\ufdd1([0-9a-f]{4})/g;

/** JSON's operators also fail on half a surrogate pair. An escaped backslash is matched so that it is passed over. */
const UNSAFE_IN_JSON = /\\\\|\\u(0000|d[89a-f][0-9a-f]{2})/g;

const escapeText = (text: string): string =>
  text.replace(UNSAFE_IN_TEXT, (character) => ESCAPE + character.charCodeAt(0).toString(16).padStart(4, "0"));

const escapeJson = (json: string): string =>
  escapeText(json).replace(UNSAFE_IN_JSON, (match, code) => (code ? ESCAPE + code : match));

/** An escape string means the same whatever `standard_conforming_strings` is set to. */
const stringLiteral = (text: string): string => `E'${text.replace(/['\\]/g, "$&$&")}'`;

function asText(cell: unknown, type?: PgType): string {
  if (ArrayBuffer.isView(cell)) return `\\x${Buffer.from(cell as Uint8Array).toString("hex")}`;
  return type === "json" ? escapeJson(String(cell)) : escapeText(String(cell));
}

/** A string has no type yet, and so takes that of whatever it is compared with. */
export function literal(value: unknown): string {
  if (value === null || value === undefined) return "NULL";
  const isBare = Number.isFinite(value) || typeof value === "bigint" || typeof value === "boolean";
  return isBare ? `(${value})` : stringLiteral(asText(value));
}

export function arrayLiteral(cells: readonly unknown[], type: PgType): string {
  const plain = type === "numeric(78,0)" ? cells.map((cell) => cell && String(cell).trimStart()) : cells;
  // Nearly always nothing needs escaping, and the elements of a JSON array are then written as Postgres's are.
  let elements = type === "bytea" || type === "json" ? "\\" : JSON.stringify(plain).slice(1, -1);
  if (elements.includes("\\") || elements.includes(ESCAPE)) {
    elements = plain
      .map((cell) =>
        cell === null || cell === undefined ? "NULL" : `"${asText(cell, type).replace(/["\\]/g, "\\$&")}"`,
      )
      .join();
  }
  return `${stringLiteral(`{${elements}}`)}::${type}[]`;
}

/**
 * For numbers, bigints and hex, which need no quotes. Postgres splits such a list sooner than it reads an array.
 * A null is left empty, so the list of one null has no element: `unnest` fills that in beside the key's column.
 */
export function plainArrayLiteral(values: readonly unknown[], type: PgType): string {
  return `string_to_array(${stringLiteral(values.join())}, ',', '')::${type}[]`;
}

export const unescapeJson = (json: string): string => json.replace(ESCAPES, "\\u$1");

export const unescapeText = (text: string): string =>
  text.includes(ESCAPE) ? text.replace(ESCAPES, (_, code) => String.fromCharCode(Number.parseInt(code, 16))) : text;

/** A sum or a maximum of 256-bit integers stays text where a number would round it. */
const readNumeric = (text: string): number | string =>
  text.includes(".") || Number.isSafeInteger(Number(text)) ? Number(text) : text;

type Reader = (text: string) => unknown;

/** By the type's number in `pg_type`. */
const READERS: Record<number, Reader> = {
  16: (boolean) => Number(boolean === "t"),
  17: (bytea) => Buffer.from(bytea.slice(2), "hex"),
  20: Number,
  21: Number,
  23: Number,
  114: unescapeJson,
  700: Number,
  701: Number,
  1700: readNumeric,
};

/** How a result describes `numeric(78,0)`. */
const BIGINT = { type: 1700, modifier: (78 << 16) + 4 };

export function cellReader({ dataTypeID, dataTypeModifier }: FieldDef): Reader {
  if (dataTypeID === BIGINT.type && dataTypeModifier === BIGINT.modifier) return (text) => encodeBigint(BigInt(text));
  return READERS[dataTypeID] ?? unescapeText;
}

// Typed Parquet, written and read one row group at a time.
import { sumBy } from "es-toolkit";
import { type ParquetParsers, parquetMetadata, parquetRead, type RowGroup, type SchemaElement } from "hyparquet";
import { ByteWriter, type ColumnSource, ParquetWriter } from "hyparquet-writer";
import type { Range } from "../../core/ranges.ts";

/**
 * An `integer` is a safe JavaScript integer, and a `time` is Unix seconds. Larger integers are decimal `text`, since
 * the decimals of DuckDB and Spark end at 38 digits.
 */
export type ColumnType = "integer" | "real" | "boolean" | "text" | "time";

export interface Column {
  name: string;
  type: ColumnType;
  /** It may hold null. */
  optional?: boolean;
}

/** A row's values, in the order of its columns. */
export type Cells = readonly unknown[];

const PARQUET_TYPES: Record<ColumnType, Omit<SchemaElement, "name">> = {
  integer: { type: "INT64" },
  real: { type: "DOUBLE" },
  boolean: { type: "BOOLEAN" },
  text: { type: "BYTE_ARRAY", converted_type: "UTF8" },
  time: { type: "INT64", converted_type: "TIMESTAMP_MILLIS" },
};

/** A group is encoded and decoded at once, so these bound the memory that a file takes beside its bytes. */
const ROWS_PER_GROUP = 5_000;
const CHARACTERS_PER_GROUP = 4_000_000;

/** So many values tell how much a column repeats itself. The ids of series come round only after hundreds. */
const SAMPLE_SIZE = 1_000;

const MIN_REPETITION = { dictionary: 4, snappy: 1.5 };

/** Single words that never repeat gain too little from Snappy for its time. Longer data is mostly padding. */
const MIN_COMPRESSED_LENGTH = 100;

/** Null unless all are ASCII. The writer would encode each by itself, which took a third of its time. */
function asciiBytes(values: readonly unknown[]): (Uint8Array | null)[] | null {
  const joined = values.join("");
  const all = new TextEncoder().encode(joined);
  if (all.length !== joined.length) return null;
  let offset = 0;
  return values.map((value) => {
    if (typeof value !== "string") return null;
    offset += value.length;
    return all.subarray(offset - value.length, offset);
  });
}

const textLength = (value: unknown): number => (typeof value === "string" ? value.length : 0);

/** How many times a value comes on average. */
function repetition(data: readonly unknown[]): number {
  const sample = data.slice(0, SAMPLE_SIZE);
  return sample.length / new Set(sample).size;
}

/** Rows are in order of their position, so the least and greatest text of a group would let a reader skip nothing. */
function encodeText(name: string, data: unknown[]): ColumnSource {
  const times = repetition(data);
  if (times >= MIN_REPETITION.dictionary) return { name, data, statistics: false, encoding: "RLE_DICTIONARY" };
  const shrinks = times >= MIN_REPETITION.snappy || sumBy(data, textLength) > MIN_COMPRESSED_LENGTH * data.length;
  const codec = shrinks ? "SNAPPY" : "UNCOMPRESSED";
  return { name, data: asciiBytes(data) ?? data, statistics: false, encoding: "PLAIN", codec };
}

/** It names the encoding: left to choose, the writer builds a dictionary and often throws it away. */
function encodeColumn({ name, type }: Column, data: unknown[]): ColumnSource {
  if (type === "text") return encodeText(name, data);
  if (type === "boolean") return { name, data };
  if (type === "real") return { name, data, encoding: "PLAIN" };
  const scale = type === "time" ? 1000 : 1;
  const integers = data.map((value) => (value === null ? null : BigInt(Math.round(Number(value) * scale))));
  return { name, data: integers, encoding: repetition(data) >= MIN_REPETITION.dictionary ? "RLE_DICTIONARY" : "PLAIN" };
}

/** One file in the making. It holds the encoded bytes, and the rows of one group. */
export class ParquetEncoder {
  readonly #columns: readonly Column[];
  readonly #bytes = new ByteWriter();
  readonly #file: ParquetWriter;
  #group: Cells[] = [];
  #characters = 0;

  constructor(columns: readonly Column[]) {
    const elements = columns.map(
      ({ name, type, optional }): SchemaElement => ({
        name,
        ...PARQUET_TYPES[type],
        repetition_type: optional ? "OPTIONAL" : "REQUIRED",
      }),
    );
    const schema = [{ name: "root", num_children: columns.length }, ...elements];
    this.#columns = columns;
    this.#file = new ParquetWriter({ writer: this.#bytes, schema });
  }

  /** Of the groups that have been encoded so far. */
  get byteLength(): number {
    return this.#bytes.offset;
  }

  add(row: Cells): void {
    this.#group.push(row);
    for (const cell of row) this.#characters += textLength(cell);
    if (this.#group.length >= ROWS_PER_GROUP || this.#characters >= CHARACTERS_PER_GROUP) this.#flush();
  }

  finish(): Uint8Array {
    if (this.#group.length > 0) this.#flush();
    this.#file.finish();
    return this.#bytes.getBytes();
  }

  #flush(): void {
    const valuesAt = (index: number) => this.#group.map((row) => row[index] ?? null);
    const columnData = this.#columns.map((column, index) => encodeColumn(column, valuesAt(index)));
    this.#file.write({ columnData, rowGroupSize: ROWS_PER_GROUP });
    this.#group = [];
    this.#characters = 0;
  }
}

export function encodeParquet(columns: readonly Column[], rows: Iterable<Cells>): Uint8Array {
  const encoder = new ParquetEncoder(columns);
  for (const row of rows) encoder.add(row);
  return encoder.finish();
}

// By default a text would lose a byte order mark that it begins with.
const utf8 = new TextDecoder("utf-8", { fatal: false, ignoreBOM: true });

const PARSERS: Partial<ParquetParsers> = {
  timestampFromMilliseconds: (millis) => (millis === null ? null : Number(millis) / 1000),
  stringFromBytes: (bytes) => bytes && utf8.decode(bytes),
};

/** An integer or time column, and the values of it that are wanted. */
export interface Within {
  column: string;
  range: Range;
}

function mayHold({ columns }: RowGroup, { column, range: [from, to] }: Within): boolean {
  const statistics = columns.find(({ meta_data }) => meta_data?.path_in_schema[0] === column)?.meta_data?.statistics;
  return !(Number(statistics?.max_value) < from || Number(statistics?.min_value) >= to);
}

export interface DecodeOptions {
  /** Leaves out the groups that hold no wanted row. */
  within?: Within;
  /** Gives the last row first. */
  descending?: boolean;
}

/** Yields the rows of each group. A column that the file lacks, since it was added later, is null. */
export async function* decodeParquet(
  columns: readonly Column[],
  file: ArrayBuffer,
  { within, descending }: DecodeOptions = {},
): AsyncGenerator<Cells[]> {
  const parsers = PARSERS as ParquetParsers;
  const metadata = parquetMetadata(file, { parsers });
  const stored = metadata.schema.slice(1).map(({ name }) => name);
  const names = columns.map(({ name }) => name).filter((name) => stored.includes(name));
  const absent = columns.flatMap(({ name }, index) => (stored.includes(name) ? [] : [index]));
  const integers = columns.flatMap(({ type }, index) => (type === "integer" ? [index] : []));
  let total = 0;
  const groups = metadata.row_groups.map((group) => {
    const rowStart = total;
    total += Number(group.num_rows);
    return { group, rowStart, rowEnd: total };
  });
  for (const { group, rowStart, rowEnd } of descending ? groups.reverse() : groups) {
    if (within && !mayHold(group, within)) continue;
    let rows: unknown[][] = [];
    const onComplete = (decoded: unknown[][]) => {
      rows = decoded;
    };
    await parquetRead({ file, metadata, columns: names, parsers, rowStart, rowEnd, onComplete });
    for (const row of rows) {
      for (const index of absent) row.splice(index, 0, null);
      for (const index of integers) row[index] = row[index] === null ? null : Number(row[index]);
    }
    yield descending ? rows.reverse() : rows;
  }
}

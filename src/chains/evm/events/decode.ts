// Decodes logs on their hex text, with a reader for each argument that is prepared once. Anyone can emit any log, so
// nothing is taken on trust: a general decoder accepts an extra topic, or 300 in a uint8.
import { type AbiEvent, type AbiParameter, type Hex, hexToBytes, toEventSelector } from "viem";
import { areNamed, isHashed } from "./abi.ts";

export type Args = Record<string, unknown> | unknown[];

/** The event's arguments, or else why the log is not such an event. */
export type Decoder = (log: { topics: readonly Hex[]; data: Hex }) => Args | string;

interface Reader {
  /** The digits that it takes in its parent, where a dynamic value has only its offset. */
  size: number;
  dynamic: boolean;
  read(hex: string, at: number): unknown;
}

/** In hex digits, as are all sizes and places here. */
const WORD = 64;
const ZEROS = "0".repeat(WORD);
const UTF8 = new TextDecoder("utf-8", { fatal: false, ignoreBOM: true });

/** Not an `Error`, since a stack trace for each of a million foreign logs would take seconds. */
class Malformed {
  readonly reason: string;

  constructor(reason: string) {
    this.reason = reason;
  }
}

const TOO_SHORT = new Malformed("its data is too short");

/** Offsets can all point at one long value, so that a small log would decode to gigabytes. */
let digitsLeft = 0;

function take(hex: string, at: number, digits: number): void {
  if (at + digits > hex.length) throw TOO_SHORT;
  digitsLeft -= digits;
  if (digitsLeft < 0) throw new Malformed("its values overlap");
}

/** A length or an offset. One too large to be exact is also far beyond any data. */
function readCount(hex: string, at: number): number {
  take(hex, at, WORD);
  return Number.parseInt(hex.slice(at, at + WORD), 16);
}

function wordReader(type: string): Reader["read"] {
  const outOfRange = new Malformed(`a value does not fit ${type}`);
  const bits = type === "address" ? 160 : type === "bool" ? 8 : Number(/\d+/.exec(type)?.[0] ?? 256);
  if (type.startsWith("bytes") || type === "function") {
    const digits = type === "function" ? 48 : 2 * bits;
    const padding = ZEROS.slice(digits);
    return (hex, at) => {
      if (!hex.startsWith(padding, at + digits)) throw outOfRange;
      return `0x${hex.slice(at, at + digits)}`;
    };
  }
  if (type.startsWith("int")) {
    return (hex, at) => {
      const value = BigInt.asIntN(256, BigInt(`0x${hex.slice(at, at + WORD)}`));
      if (BigInt.asIntN(bits, value) !== value) throw outOfRange;
      return bits > 48 ? value : Number(value);
    };
  }
  const padding = ZEROS.slice(bits / 4);
  const digits = (hex: string, at: number) => {
    if (!hex.startsWith(padding, at)) throw outOfRange;
    return `0x${hex.slice(at + padding.length, at + WORD)}`;
  };
  if (type === "address") return digits;
  if (type !== "bool") return bits > 48 ? (hex, at) => BigInt(digits(hex, at)) : (hex, at) => Number(digits(hex, at));
  return (hex, at) => {
    const value = Number(digits(hex, at));
    if (value > 1) throw outOfRange;
    return value === 1;
  };
}

/** Reads the value whose head is at `at`, in a tuple or an array that begins at `start`. */
function readMember({ dynamic, read }: Reader, hex: string, start: number, at: number): unknown {
  return read(hex, dynamic ? start + 2 * readCount(hex, at) : at);
}

function arrayReader(element: Reader, length: number | null): Reader {
  const dynamic = length === null || element.dynamic;
  return {
    size: dynamic ? WORD : length * element.size,
    dynamic,
    read(hex, at) {
      const count = length ?? readCount(hex, at);
      const start = length === null ? at + WORD : at;
      if (start + count * Math.max(element.size, WORD) > hex.length) throw TOO_SHORT;
      return Array.from({ length: count }, (_, index) => readMember(element, hex, start, start + index * element.size));
    },
  };
}

/** Each parameter's key in the decoded value, and the place of its head. */
function layOut(parameters: readonly AbiParameter[], sizes: readonly number[]) {
  const named = areNamed(parameters);
  let size = 0;
  const places = parameters.map(({ name }, index) => {
    const offset = size;
    size += sizes[index] ?? 0;
    return { key: named ? (name as string) : index, offset };
  });
  return { places, size, create: () => (named ? {} : []) as Record<string | number, unknown> };
}

function tupleReader(components: readonly AbiParameter[]): Reader {
  const readers = components.map(valueReader);
  const sizes = readers.map(({ size }) => size);
  const { places, size, create } = layOut(components, sizes);
  const dynamic = readers.some((reader) => reader.dynamic);
  return {
    size: dynamic ? WORD : size,
    dynamic,
    read(hex, at) {
      const tuple = create();
      for (const [index, { key, offset }] of places.entries()) {
        tuple[key] = readMember(readers[index] as Reader, hex, at, at + offset);
      }
      return tuple;
    },
  };
}

function valueReader(parameter: AbiParameter): Reader {
  const { type } = parameter;
  const [, element, length] = /^(.*)\[(\d*)\]$/.exec(type) ?? [];
  if (element) return arrayReader(valueReader({ ...parameter, type: element }), length ? Number(length) : null);
  if ("components" in parameter && type === "tuple") return tupleReader(parameter.components);
  if (type === "bytes" || type === "string") {
    const read = (hex: string, at: number) => {
      const digits = 2 * readCount(hex, at);
      take(hex, at + WORD, digits);
      const bytes: Hex = `0x${hex.slice(at + WORD, at + WORD + digits)}`;
      return type === "bytes" ? bytes : UTF8.decode(hexToBytes(bytes));
    };
    return { size: WORD, dynamic: true, read };
  }
  const readWord = wordReader(type);
  const read = (hex: string, at: number) => {
    take(hex, at, WORD);
    return readWord(hex, at);
  };
  return { size: WORD, dynamic: false, read };
}

/**
 * Gives what viem gives for a well-formed log, but with addresses in lower case. The log's own text must be so too.
 *
 * @example
 * const args = eventDecoder(transfer)({ topics, data });
 * if (typeof args !== "string") total += args.value;
 */
export function eventDecoder({ name, inputs, anonymous }: AbiEvent): Decoder {
  const selector = anonymous ? null : toEventSelector({ type: "event", name, inputs });
  const readers = inputs.map((input) => valueReader(isHashed(input) ? { type: "bytes32" } : input));
  const sizes = readers.map(({ size }, index) => (inputs[index]?.indexed ? 0 : size));
  const { places, size, create } = layOut(inputs, sizes);
  let topicCount = anonymous ? 0 : 1;
  const members = places.map(({ key, offset }, index) => {
    return { key, offset, reader: readers[index] as Reader, topic: inputs[index]?.indexed ? topicCount++ : -1 };
  });
  // Compilers have differed on what follows a dynamic value, so only a fixed layout has to end where the data does.
  const exactLength = readers.some(({ dynamic }) => dynamic) ? null : 2 + size;

  return ({ topics, data }) => {
    if (topics.length !== topicCount) return `it has ${topics.length} topics, not ${topicCount}`;
    if (selector !== null && topics[0] !== selector) return "it is another event";
    if (exactLength !== null && data.length > exactLength) return "its data is too long";
    digitsLeft = 4 * (data.length + WORD);
    const args = create();
    try {
      for (const { key, offset, reader, topic } of members) {
        args[key] = topic < 0 ? readMember(reader, data, 2, 2 + offset) : reader.read(topics[topic] as Hex, 2);
      }
    } catch (error) {
      if (error instanceof Malformed) return error.reason;
      throw error;
    }
    return args;
  };
}

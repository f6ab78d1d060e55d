/** ABI work. Hex has no 0x prefix here, so that replies can be assembled by concatenation. */
import {
  type AbiFunction,
  type AbiParameter,
  encodeAbiParameters,
  encodeErrorResult,
  encodeFunctionData,
  parseAbi,
  parseAbiItem,
} from "viem";
import type { SimSeries } from "./spec.ts";

export type Output = bigint | boolean;

/** One number that a call returns. Addresses and `bytes32` count as unsigned integers. */
export interface OutputType {
  kind: "uint" | "int" | "bool" | "length";
  bits: number;
}

const PADDING = Array.from({ length: 65 }, (_, digits) => "0".repeat(64 - digits));
/** A list has numbers for this many elements, and shows as many of them as its length says. */
export const MAX_LENGTH = 8;
const ERROR_ABI = parseAbi(["error Error(string)"]);

export function parseCall({ call, args = [] }: SimSeries) {
  const abiFunction = parseAbiItem(call) as AbiFunction;
  // The encoder takes integers as decimal strings too.
  const calldata = encodeFunctionData({ abi: [abiFunction], args });
  const outputs = abiFunction.outputs.flatMap(flatten);
  const encodeDynamic = (numbers: readonly Output[]) => {
    const left = [...numbers];
    const values = abiFunction.outputs.map((output) => unflatten(output, left));
    return bare(encodeAbiParameters(abiFunction.outputs, values));
  };
  const isDynamic = /"(string|bytes)("|\[)|\[\]/.test(JSON.stringify(abiFunction.outputs, ["type", "components"]));
  return { calldata: bare(calldata), outputs, encode: isDynamic ? encodeDynamic : encodeOutputs };
}

/** The members of a tuple, or the elements that an array can have. */
function membersOf(parameter: AbiParameter): readonly AbiParameter[] | undefined {
  const [, type, length] = /^(.+)\[(\d*)\]$/.exec(parameter.type) ?? [];
  if (type) return Array(Number(length || MAX_LENGTH)).fill({ ...parameter, type });
  return "components" in parameter ? parameter.components : undefined;
}

/** Builds the value from the numbers at the front of `left`, and takes them off. Text and bytes are empty. */
function unflatten(parameter: AbiParameter, left: Output[]): unknown {
  const { type } = parameter;
  const length = type.endsWith("[]") ? Number(left.shift()) : undefined;
  const members = membersOf(parameter);
  if (members) return members.map((member) => unflatten(member, left)).slice(0, length);
  if (type === "string" || type === "bytes") return type === "bytes" ? "0x" : "";
  const value = left.shift() ?? 0n;
  return type === "address" || type === "bytes32" ? `0x${word(value).slice(type === "address" ? -40 : 0)}` : value;
}

function flatten(parameter: AbiParameter): OutputType[] {
  const { type } = parameter;
  const members = membersOf(parameter)?.flatMap(flatten);
  if (members) return type.endsWith("[]") ? [{ kind: "length", bits: 8 }, ...members] : members;
  if (type === "string" || type === "bytes") return [];
  if (type === "bool") return [{ kind: "bool", bits: 1 }];
  if (type === "address") return [{ kind: "uint", bits: 160 }];
  if (type === "bytes32") return [{ kind: "uint", bits: 256 }];

  const [, kind, bits] = /^(u?int)(\d*)$/.exec(type) ?? [];
  if (kind === "uint" || kind === "int") return [{ kind, bits: Number(bits || 256) }];
  throw new Error(`Cannot simulate an output of type ${type}. Give it a fixed answer in "contracts".`);
}

export function bare(hex: string): string {
  return hex.slice(2).toLowerCase();
}

export function word(value: Output | number): string {
  const integer = typeof value === "boolean" ? Number(value) : value;
  const digits = (integer < 0 ? BigInt.asUintN(256, BigInt(integer)) : integer).toString(16);
  return PADDING[digits.length] + digits;
}

export function encodeOutputs(outputs: readonly Output[]): string {
  let data = "";
  for (const output of outputs) data += word(output);
  return data;
}

export function encodeRevert(reason: string | null): string {
  return reason === null ? "" : bare(encodeErrorResult({ abi: ERROR_ABI, args: [reason] }));
}

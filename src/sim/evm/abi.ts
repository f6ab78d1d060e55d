/** ABI work. Hex has no 0x prefix here, so that replies can be assembled by concatenation. */
import {
  type AbiFunction,
  type AbiParameter,
  encodeErrorResult,
  encodeFunctionData,
  parseAbi,
  parseAbiItem,
} from "viem";
import type { SimSeries } from "./spec.ts";

export type Output = bigint | boolean;

/** One word of return data. Addresses and `bytes32` count as unsigned integers. */
export interface OutputType {
  kind: "uint" | "int" | "bool";
  bits: number;
}

const PADDING = Array.from({ length: 65 }, (_, digits) => "0".repeat(64 - digits));
const ERROR_ABI = parseAbi(["error Error(string)"]);

export function parseCall({ call, args = [] }: SimSeries): { calldata: string; outputs: OutputType[] } {
  const abiFunction = parseAbiItem(call) as AbiFunction;
  // The encoder takes integers as decimal strings too.
  const calldata = encodeFunctionData({ abi: [abiFunction], args });
  return { calldata: bare(calldata), outputs: abiFunction.outputs.flatMap(flatten) };
}

function flatten(parameter: AbiParameter): OutputType[] {
  const { type } = parameter;
  const [, element, length] = /^(.+)\[(\d+)\]$/.exec(type) ?? [];
  if (element) {
    return Array.from({ length: Number(length) }, () => flatten({ ...parameter, type: element })).flat();
  }
  if (type === "tuple" && "components" in parameter) return parameter.components.flatMap(flatten);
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

import { attempt } from "es-toolkit";
import { type AbiParameter, decodeAbiParameters, decodeErrorResult, type Hex } from "viem";
import type { Reading } from "../../../sync/grid/reading.ts";

/** An index or a name; for a value inside a tuple or an array, a path such as `"config.limits.0"`. */
export type OutputSelector = number | string;

/** Indexes, from the list of outputs inwards. The last may stand for an array's length. */
type Path = (number | "length")[];

export interface Output {
  path: Path;
  type: string;
  decode(data: Hex): Reading;
}

/** The selector does not lead to a number. Its message is the fix. */
export class OutputError extends Error {}

const ARRAY = /^(.*)\[(\d*)\]$/;
const NUMERIC = /^(bool|u?int\d*)$/;
const MAX_REASON_LENGTH = 120;

/** The members of a tuple or a fixed array. */
function listMembers(parameter: AbiParameter): readonly AbiParameter[] | undefined {
  const [, type, length] = ARRAY.exec(parameter.type) ?? [];
  if (type) return length ? Array<AbiParameter>(Number(length)).fill({ ...parameter, type, name: "" }) : undefined;
  return "components" in parameter ? parameter.components : undefined;
}

/** How many 32-byte words the parameters take: NaN if any is dynamic. */
function countWords(parameters: readonly AbiParameter[]): number {
  return parameters.reduce((sum, parameter) => {
    if (/^(string|bytes)$|\[\]$/.test(parameter.type)) return Number.NaN;
    const members = listMembers(parameter);
    return sum + (members ? countWords(members) : 1);
  }, 0);
}

const describeChoices = (members: readonly AbiParameter[]): string =>
  members.map(({ name, type }, index) => `${name ? `"${name}"` : index} (${type})`).join(", ");

/** A lone output needs no index, so `"[0]"` may mean the output itself or its first member: whichever is a number. */
function locate(outputs: readonly AbiParameter[], selector: OutputSelector | undefined) {
  const steps = String(selector ?? "")
    .split(/[.[\]]+/)
    .filter(Boolean);
  const mayOmitIndex = outputs.length === 1 && steps[0] === "0";
  try {
    return follow(outputs, [...steps]);
  } catch (error) {
    const [, inner] = attempt(() => follow(outputs, ["0", ...steps]));
    if (mayOmitIndex && inner) return inner;
    throw error;
  }
}

function deadEnd(type: string, step: string | undefined): OutputError {
  if (NUMERIC.test(type)) return new OutputError(`a ${type} has no member "${step}"`);
  const hint = type.endsWith("[]") ? ': add an index, or "length"' : "";
  return new OutputError(`expected an integer or a bool, but this output is a ${type}${hint}`);
}

function follow(outputs: readonly AbiParameter[], steps: string[]) {
  const path: Path = [];
  let word = 0;
  let current = { type: "tuple", components: outputs } as AbiParameter;

  while (steps.length > 0 || !NUMERIC.test(current.type)) {
    const members = listMembers(current);
    const [step] = steps;
    if (!members) {
      if (!current.type.endsWith("[]") || !/^(\d+|length)$/.test(step ?? "")) throw deadEnd(current.type, step);
      steps.shift();
      path.push(step === "length" ? step : Number(step));
      current = step === "length" ? { type: "uint256" } : { ...current, type: current.type.slice(0, -2) };
      continue;
    }
    let index = members.findIndex(
      ({ name }, position) => step !== undefined && (name === step || `${position}` === step),
    );
    // A lone output or member needs no naming, so that `"rate"` reaches into a function's one struct.
    const lone = members.length === 1 && (step === undefined || !NUMERIC.test(members[0]?.type ?? ""));
    if (index >= 0) steps.shift();
    else if (lone) index = 0;
    const member = members[index];
    if (!member) throw new OutputError(`choose one of ${describeChoices(members)}`);
    path.push(index);
    word += countWords(members.slice(0, index));
    current = member;
  }
  return { path, word, type: current.type };
}

/** Unnamed, so that viem decodes tuples as arrays, and every number as a whole word for us to check. */
function asWords(parameter: AbiParameter): AbiParameter {
  const components = "components" in parameter ? { components: parameter.components.map(asWords) } : {};
  return { type: parameter.type.replace(/^(bool|address|u?int\d*)/, "uint256"), ...components };
}

/** Finds the word that holds the value. With only static outputs, which is nearly always, that is one slice. */
function wordReader(outputs: readonly AbiParameter[], path: Path, word: number): (data: Hex) => bigint | undefined {
  const length = 2 + 64 * countWords(outputs);
  if (!Number.isNaN(length)) {
    return (data) => {
      if (data.length < length) return undefined;
      return BigInt(data.length === 66 ? data : `0x${data.slice(2 + 64 * word, 66 + 64 * word)}`);
    };
  }
  const words = outputs.map(asWords);
  return (data) => {
    try {
      const found = path.reduce<unknown>((parent, at) => (parent as unknown[])[at], decodeAbiParameters(words, data));
      return BigInt(found as bigint | number);
    } catch {
      return undefined;
    }
  };
}

export function selectOutput(outputs: readonly AbiParameter[], selector: OutputSelector | undefined): Output {
  const { path, word, type } = locate(outputs, selector);
  const read = wordReader(outputs, path, word);
  const signed = type.startsWith("int");
  const bits = type === "bool" ? 1 : Number(type.replace(/\D/g, "") || 256);
  const limit = 1n << BigInt(signed ? bits - 1 : bits);
  return {
    path,
    type,
    decode(data) {
      const found = read(data);
      if (found === undefined) return "undecodable";
      const value = signed ? BigInt.asIntN(256, found) : found;
      // A word that does not fit means that the signature is wrong. Cutting it to size would invent a value.
      return value < limit && value >= -limit ? `${value}` : "undecodable";
    },
  };
}

/** Keeps why a call reverted: its message, its panic code, or a custom error's selector. */
export function revertReading(data: Hex): Reading {
  if (data === "0x") return "reverted";
  try {
    const { errorName, args } = decodeErrorResult({ abi: [], data }) as { errorName: string; args: readonly unknown[] };
    const reason = errorName === "Error" ? String(args[0]) : `${errorName}(${args[0]})`;
    return `reverted:${reason.slice(0, MAX_REASON_LENGTH).toWellFormed()}`;
  } catch {
    return `reverted:${data.slice(0, 10)}`;
  }
}

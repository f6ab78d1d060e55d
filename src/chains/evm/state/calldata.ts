import { memoize } from "es-toolkit";
import {
  type AbiFunction,
  type AbiParameter,
  BaseError,
  concatHex,
  encodeAbiParameters,
  type Hex,
  isHex,
  parseAbiItem,
  toFunctionSelector,
} from "viem";

/** Null unless it is a function with outputs. Takes it as pasted from Solidity too, with or without `function`. */
export function parseSignature(pasted: string): { text: string; item: AbiFunction } | null {
  const text = pasted
    .replace(/\s+/g, " ")
    .replace(/ ?[;{] ?$/, "")
    .replace(/ (virtual|override( ?\([^)]*\))?)(?= |$)/g, "")
    .trim()
    .replace(/^(?:function )?(\S+?) ?\(/, "function $1(")
    .replace(/\( | \)/g, (bracket) => bracket.trim());
  try {
    const item = parseAbiItem(text) as AbiFunction;
    return item.outputs.length > 0 ? { text, item } : null;
  } catch {
    return null;
  }
}

const isInteger = (value: unknown): boolean =>
  typeof value === "string" ? /^(-?\d+|0x[0-9a-f]+)$/i.test(value) : ["bigint", "number"].includes(typeof value);

/** What viem would quietly turn into something else, such as `""` into 0. It refuses the rest itself. */
function* misfits(parameter: AbiParameter, value: unknown): Generator<string> {
  const { type } = parameter;
  const not = (what: string) => `${typeof value === "string" ? JSON.stringify(value) : value} is not ${what}`;
  if (type.endsWith("]")) {
    const element = { ...parameter, type: type.slice(0, type.lastIndexOf("[")) };
    for (const item of Array.isArray(value) ? value : []) yield* misfits(element, item);
  } else if ("components" in parameter) {
    for (const [index, member] of parameter.components.entries()) {
      yield* misfits(member, Object(value)[Array.isArray(value) ? index : (member.name ?? "")]);
    }
  } else if (/^u?int/.test(type) && !isInteger(value)) yield not("an integer");
  else if (type === "string" && typeof value !== "string") yield not("a string");
  else if (type.startsWith("bytes") && !(isHex(value) && value.length % 2 === 0))
    yield not("hex bytes, such as 0x01ff");
  else if (typeof value === "number" && !Number.isSafeInteger(value)) {
    yield `${not("an exact integer")}: write large ones as bigints, such as 10n ** 18n`;
  }
}

const selector = memoize((item: AbiFunction) => toFunctionSelector(item));

/** Throws an error whose message is the fix. */
export function encodeCall(item: AbiFunction, args: readonly unknown[]): Hex {
  const types = item.inputs.map(({ type }) => type).join(", ");
  const takes = `${item.name} takes ${types ? `(${types})` : "no arguments"}`;
  if (args.length !== item.inputs.length) throw new Error(takes);
  const [misfit] = misfits({ type: "tuple", components: item.inputs }, args);
  if (misfit) throw new Error(`${takes}. ${misfit}`);
  try {
    return concatHex([selector(item), encodeAbiParameters(item.inputs, args)]);
  } catch (error) {
    throw new Error(`${takes}. ${error instanceof BaseError ? error.shortMessage : error}`);
  }
}

import { existsSync } from "node:fs";
import { type AbiFunction, type AbiParameter, parseAbi } from "viem";
import { z } from "zod";
import { UsageError } from "../errors.ts";
import { readTextFile } from "../text-file.ts";

const parameter: z.ZodType<AbiParameter> = z.object({
  type: z.string().regex(/^\w+(\[\d*\])*$/),
  name: z
    .string()
    .regex(/^[\w$]*$/)
    .optional(),
  get components() {
    return z.array(parameter).optional();
  },
});

const abiFunction = z.object({
  type: z.literal("function").optional(),
  name: z.string().regex(/^[\w$]+$/),
  inputs: z.array(parameter).default([]),
  outputs: z.array(parameter).default([]),
  stateMutability: z.enum(["view", "pure", "nonpayable", "payable"]).optional(),
  /** What compilers wrote before Solidity 0.4.16. */
  constant: z.boolean().optional(),
});

const parseSignatures = (signatures: readonly string[]): readonly unknown[] =>
  parseAbi(signatures.map((signature) => signature.trim().replace(/\s+/g, " ")));

/** An artifact holds the ABI under `abi`, solc's metadata under `output`, and an explorer's reply as text. */
function entriesOf(json: unknown): readonly unknown[] {
  if (typeof json === "string") return entriesOf(JSON.parse(json));
  if (Array.isArray(json)) return json.every((entry) => typeof entry === "string") ? parseSignatures(json) : json;
  const { abi, output, result } = Object(json);
  if (abi ?? output ?? result) return entriesOf(abi ?? output ?? result);
  throw new Error("Expected a list of ABI entries, or an artifact with an `abi` field.");
}

function viewsOf(entry: unknown, index: number): AbiFunction[] {
  if (["constructor", "error", "event", "fallback", "receive"].includes(Object(entry).type)) return [];
  const { data, error } = abiFunction.safeParse(entry);
  if (error) throw new Error(`Entry ${index + 1} has no valid ${error.issues[0]?.path.join(".") || "fields"}.`);
  const { name, inputs, outputs, stateMutability = data.constant ? "view" : "" } = data;
  const isView = ["view", "pure"].includes(stateMutability) && outputs.length > 0;
  return isView ? [{ type: "function", name, inputs, outputs, stateMutability: "view" }] : [];
}

/** The functions in the file that only read. */
export function readViews(file: string): AbiFunction[] {
  if (!existsSync(file)) throw new UsageError(`--abi names ${file}, which does not exist.`);
  try {
    return entriesOf(readTextFile(file)).flatMap(viewsOf);
  } catch (error) {
    if (error instanceof UsageError) throw error;
    const why = (error as Error).message.replace(/\nVersion: .*/, "").replace(/\s+/g, " ");
    throw new UsageError(`--abi names ${file}, which is not an ABI. ${why}`);
  }
}

export const ERC20_VIEWS = parseAbi(["function totalSupply() view returns (uint256)"]);

export const ERC4626_VIEWS = parseAbi([
  "function totalSupply() view returns (uint256)",
  "function totalAssets() view returns (uint256)",
  "function convertToAssets(uint256 shares) view returns (uint256)",
]);

function describe(one: AbiParameter): string {
  const type = "components" in one ? one.type.replace("tuple", () => `(${listOf(one.components)})`) : one.type;
  return one.name ? `${type} ${one.name}` : type;
}

const listOf = (parameters: readonly AbiParameter[]): string => parameters.map(describe).join(", ");

export const signatureOf = ({ name, inputs, outputs }: AbiFunction): string =>
  `function ${name}(${listOf(inputs)}) view returns (${listOf(outputs)})`;

/** The paths, as a series' `output` takes them, to each integer or bool outside an array. */
export function numericOutputs(outputs: readonly AbiParameter[], above: readonly string[] = []): string[][] {
  return outputs.flatMap((one, index) => {
    const path = outputs.length === 1 ? [...above] : [...above, one.name || String(index)];
    if (one.type === "tuple" && "components" in one) return numericOutputs(one.components, path);
    return /^(bool|u?int\d*)$/.test(one.type) ? [path] : [];
  });
}

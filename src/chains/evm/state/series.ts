import { memoize } from "es-toolkit";
import {
  type AbiFunction,
  type Address,
  type ContractFunctionArgs,
  getAddress,
  isAddress,
  keccak256,
  type ParseAbiItem,
  stringToHex,
  toFunctionSignature,
} from "viem";
import { z } from "zod";
import type { Series } from "../../../sync/grid/series.ts";
import { encodeCall, parseSignature } from "./calldata.ts";
import type { ContractCall } from "./multicall.ts";
import { type Output, OutputError, type OutputSelector, selectOutput } from "./output.ts";

type Lenient<T> = T extends bigint
  ? bigint | number
  : T extends object
    ? { readonly [K in keyof T]: Lenient<T[K]> }
    : T;

type WithKeyword<Signature extends string> = Signature extends `function ${string}`
  ? Signature
  : `function ${Signature}`;

/** The arguments that the signature takes, so that an editor catches a wrong one. */
type Arguments<Signature extends string> = string extends Signature
  ? { args?: readonly unknown[] }
  : ContractFunctionArgs<[ParseAbiItem<WithKeyword<Signature>>]> extends infer Args
    ? readonly [] extends Args
      ? { args?: Lenient<Args> }
      : { args: Lenient<Args> }
    : never;

export type SeriesConfig<Signature extends string = string> = {
  id: string;
  address: Address;
  /** Such as `"function balanceOf(address) view returns (uint256)"`. */
  call: Signature;
  /** Which output to keep, if there are several: an index, a name, or a path such as `"config.rate"`. */
  output?: OutputSelector;
  /** The value is the raw integer divided by ten to this power. */
  decimals: number;
  unit?: string;
  description?: string;
  /** By default, the block in which the contract was deployed. */
  startBlock?: number;
  /** The last block at which to read. */
  endBlock?: number;
} & NoInfer<Arguments<Signature>>;

export interface EvmSeries extends Series {
  contract: Address;
  /** The call in full, as the config gave it. */
  signature: string;
  request: ContractCall & {
    args: readonly unknown[];
    /** Neither `view` nor `pure`. In a multicall its writes would be seen by the calls after it. */
    mayWrite: boolean;
  };
  decode: Output["decode"];
}

export const address = z
  .string()
  .trim()
  .regex(/^0x[0-9a-fA-F]{40}$/, { error: "expected 0x and 40 hex digits", abort: true })
  .refine((text) => isAddress(text) || !/[a-f]/.test(text), "the checksum is wrong: look for a typo, or use lower case")
  .transform((text) => getAddress(text));

const BLOCK_HINT = "expected a block number";
export const blockNumber = z.int(BLOCK_HINT).min(0, BLOCK_HINT);

const SIGNATURE_HINT = 'expected a signature with outputs, such as "function totalSupply() view returns (uint256)"';
const DECIMALS_HINT = "expected a whole number from 0 to 77, such as 18; use 0 for a count";

// A Worker has one second to start, in which it may have to load 20,000 series. Most of them share a few signatures.
const parseOnce = memoize(parseSignature);
const signatures = memoize((item: AbiFunction) => ({
  byInputs: toFunctionSignature(item),
  byOutputs: toFunctionSignature({ ...item, inputs: item.outputs }),
}));

const signature = z.string(SIGNATURE_HINT).transform((text, context) => {
  const parsed = parseOnce(text);
  if (!parsed) context.addIssue(SIGNATURE_HINT);
  return parsed ?? z.NEVER;
});

const fields = z.strictObject({
  id: z.string().regex(/^[a-z0-9][\w.:-]{0,127}$/i, "expected up to 128 letters, digits, dots, colons, - and _"),
  address,
  call: signature,
  args: z.array(z.unknown(), "expected an array").default([]),
  output: z.union([z.int().min(0), z.string()], "expected an index or a name").optional(),
  decimals: z.int(DECIMALS_HINT).min(0, DECIMALS_HINT).max(77, DECIMALS_HINT),
  unit: z.string().optional(),
  description: z.string().optional(),
  startBlock: blockNumber.optional(),
  endBlock: blockNumber.optional(),
});

function argumentText(value: unknown): string {
  if (typeof value !== "object") return String(value);
  return JSON.stringify(value, (_, item) => (typeof item === "bigint" ? String(item) : item));
}

/** Eight letters and digits: short, because every row repeats every key. */
function callKey(...parts: readonly unknown[]): string {
  return BigInt(keccak256(stringToHex(parts.join("|"))))
    .toString(36)
    .slice(-8);
}

export const seriesSchema = fields.transform((config, context): Omit<EvmSeries, "source"> => {
  const refuse = (field: string, message: string) => {
    context.addIssue({ code: "custom", path: [field], message });
    return z.NEVER;
  };
  const { startBlock = null, endBlock = null, call, args } = config;
  if (endBlock !== null && endBlock < (startBlock ?? 0)) return refuse("endBlock", "expected startBlock or later");

  try {
    const output = selectOutput(call.item.outputs, config.output);
    const data = encodeCall(call.item, args);
    const key = callKey(config.address, data, signatures(call.item).byOutputs, output.path);
    return {
      id: config.id,
      key,
      coverageKey: `${key}:${startBlock ?? ""}:${endBlock ?? ""}`,
      contract: config.address,
      call: signatures(call.item).byInputs,
      signature: call.text,
      args: args.map(argumentText),
      output: output.path.join("."),
      decimals: config.decimals,
      unit: config.unit ?? null,
      description: config.description ?? null,
      startBlock,
      endBlock,
      request: { target: config.address, data, args, mayWrite: !["view", "pure"].includes(call.item.stateMutability) },
      decode: output.decode,
    };
  } catch (error) {
    return refuse(error instanceof OutputError ? "output" : "args", (error as Error).message);
  }
});

import { memoize } from "es-toolkit";
import {
  type AbiFunction,
  type Address,
  type ContractFunctionArgs,
  type Hex,
  keccak256,
  type ParseAbiItem,
  stringToHex,
  toFunctionSignature,
} from "viem";
import { z } from "zod";
import { toJson } from "../../../core/json.ts";
import { type Series, seriesId } from "../../../sync/grid/series.ts";
import type { ContractCall } from "../calls/multicall.ts";
import { ADDRESS_HINT, address, blockNumber } from "../config-fields.ts";
import { encodeCall, parseSignature } from "./calldata.ts";
import { type Output, OutputError, type OutputSelector, selectOutput } from "./output.ts";
import { offsetSchema, type SlotType, slotDecoder, slotSchema, typeSchema } from "./slot.ts";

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

interface CommonConfig {
  id: string;
  /** The value is the raw integer divided by ten to this power. */
  decimals: number;
  unit?: string;
  description?: string;
  /** By default, the block in which the contract was deployed. A balance starts where its account was first used. */
  startBlock?: number;
  /** The last block at which to read. */
  endBlock?: number;
}

/** A number that a contract's function returns. */
export type SeriesConfig<Signature = string> = CommonConfig & {
  address: Address;
  /** Such as `"function balanceOf(address) view returns (uint256)"`. */
  call: Signature & string;
  /** Which output to keep: an index, a name, a path such as `"config.rate"`, or an array's `"length"`. */
  output?: OutputSelector;
} & NoInfer<Arguments<Signature extends string ? Signature : string>>;

/** An account's balance in the chain's own coin. */
export interface BalanceConfig extends CommonConfig {
  balance: Address;
}

/** A number in a contract's storage. The compiler's storage layout gives `slot`, `offset` and `type`. */
export interface SlotConfig extends CommonConfig {
  address: Address;
  slot: number | bigint | Hex | `${bigint}`;
  /** For a variable that is signed, or shares its slot. Default `"uint256"`. */
  type?: SlotType;
  /** How many of the slot's bytes lie to the right of the variable. Default 0. */
  offset?: number;
}

export interface EvmSeries extends Series {
  contract: Address;
  /** The call in full, as the config gave it. For a balance or a slot, the same in the form of a call. */
  signature: string;
  request: ContractCall & {
    args: readonly unknown[];
    /** Neither `view` nor `pure`. In a multicall its writes would be seen by the calls after it. */
    mayWrite: boolean;
  };
  decode: Output["decode"];
}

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
  id: seriesId,
  address: address.optional(),
  call: signature.optional(),
  args: z.array(z.unknown(), "expected an array").optional(),
  output: z.union([z.int().min(0), z.string()], "expected an index or a name").optional(),
  balance: address.optional(),
  slot: slotSchema.optional(),
  type: typeSchema.optional(),
  offset: offsetSchema.optional(),
  decimals: z.int(DECIMALS_HINT).min(0, DECIMALS_HINT).max(77, DECIMALS_HINT),
  unit: z.string().optional(),
  description: z.string().optional(),
  startBlock: blockNumber.optional(),
  endBlock: blockNumber.optional(),
});

const argumentText = (value: unknown): string => (typeof value === "object" ? toJson(value) : String(value));

/** Eight letters and digits: short, because every row repeats every key. */
function callKey(...parts: readonly unknown[]): string {
  return BigInt(keccak256(stringToHex(parts.join("|"))))
    .toString(36)
    .slice(-8);
}

type Fields = z.output<typeof fields>;

/** What is read, and how. */
type Subject = Pick<EvmSeries, "key" | "call" | "signature" | "args" | "output" | "request" | "decode">;

type Refuse = (field: keyof Fields, message: string) => never;

function callSubject(target: Address, { call, args = [], output: selector }: Fields, refuse: Refuse): Subject {
  if (!call) return refuse("call", `${SIGNATURE_HINT}; or give a slot`);
  try {
    const output = selectOutput(call.item.outputs, selector);
    const data = encodeCall(call.item, args);
    return {
      key: callKey(target, data, signatures(call.item).byOutputs, output.path),
      call: signatures(call.item).byInputs,
      signature: call.text,
      args: args.map(argumentText),
      output: output.path.join("."),
      request: { target, data, args, mayWrite: !["view", "pure"].includes(call.item.stateMutability) },
      decode: output.decode,
    };
  } catch (error) {
    return refuse(error instanceof OutputError ? "output" : "args", (error as Error).message);
  }
}

function balanceSubject(target: Address): Subject {
  return {
    key: callKey(target, "balance"),
    call: "eth_getBalance()",
    signature: "function eth_getBalance() view returns (uint256)",
    args: [],
    output: "0",
    request: { reads: "balance", target, data: "0x", args: [], mayWrite: false },
    decode: (word) => `${BigInt(word)}`,
  };
}

function slotSubject(target: Address, { slot = "0x", type = "uint256", offset = 0 }: Fields, refuse: Refuse): Subject {
  const decode = slotDecoder(type, offset);
  if (!decode) return refuse("type", `expected a type that fits the slot's ${32 - offset} bytes from offset ${offset}`);
  const args = [slot, offset];
  return {
    key: callKey(target, "slot", slot, offset, type),
    call: "eth_getStorageAt(bytes32,uint8)",
    signature: `function eth_getStorageAt(bytes32 slot, uint8 offset) view returns (${type})`,
    args: args.map(argumentText),
    output: "0",
    request: { reads: "slot", target, data: slot, args, mayWrite: false },
    decode,
  };
}

/** Each kind of series is known by one option, and some others belong to it alone. */
const KINDS = {
  call: { options: ["address", "call", "args", "output"], subject: callSubject },
  slot: { options: ["address", "slot", "type", "offset"], subject: slotSubject },
  balance: { options: ["balance"], subject: balanceSubject },
} as const;

const KIND_OPTIONS = Object.values(KINDS).flatMap(({ options }) => options);

export const seriesSchema = fields.transform((config, context): Omit<EvmSeries, "source"> => {
  const refuse: Refuse = (field, message) => {
    context.addIssue({ code: "custom", path: [field], message });
    return z.NEVER;
  };
  const { startBlock = null, endBlock = null } = config;
  if (endBlock !== null && endBlock < (startBlock ?? 0)) return refuse("endBlock", "expected startBlock or later");

  const kind = (["balance", "slot"] as const).find((option) => config[option]) ?? "call";
  const own: readonly string[] = KINDS[kind].options;
  const stray = KIND_OPTIONS.find((option) => config[option] !== undefined && !own.includes(option));
  if (stray) return refuse(stray, `a series of a ${kind} has no such option`);
  const contract = config.balance ?? config.address;
  if (!contract) return refuse("address", `${ADDRESS_HINT}; or give a balance`);

  const subject = KINDS[kind].subject(contract, config, refuse);
  return {
    id: config.id,
    ...subject,
    coverageKey: `${subject.key}:${startBlock ?? ""}:${endBlock ?? ""}`,
    contract,
    decimals: config.decimals,
    unit: config.unit ?? null,
    description: config.description ?? null,
    startBlock,
    endBlock,
  };
});

import { existsSync, statSync } from "node:fs";
import type { TransformFailure } from "esbuild";
import { type AbiEvent, type AbiFunction, type AbiParameter, erc20Abi, erc4626Abi, parseAbi } from "viem";
import { z } from "zod";
import { isEvent } from "../../chains/evm/inspect.ts";
import { UsageError } from "../errors.ts";
import { readTextFile } from "../text-file.ts";
import { findAbis, type NamedAbi } from "./abi-file.ts";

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

/** Gives the entry if it is a function that only reads, and otherwise nothing. */
function parseView(entry: unknown, index: number): AbiFunction[] {
  if (["constructor", "error", "event", "fallback", "receive"].includes(Object(entry).type)) return [];
  const { data, error } = abiFunction.safeParse(entry);
  if (error) throw new Error(`Entry ${index + 1} has no valid ${error.issues[0]?.path.join(".") || "fields"}.`);
  const { name, inputs, outputs, stateMutability = data.constant ? "view" : "" } = data;
  const isView = ["view", "pure"].includes(stateMutability) && outputs.length > 0;
  return isView ? [{ type: "function", name, inputs, outputs, stateMutability: "view" }] : [];
}

/** Gives the entry if it is an event, and otherwise nothing. */
function parseEvent(entry: unknown, index: number): AbiEvent[] {
  if (Object(entry).type !== "event") return [];
  const event = { inputs: [], ...Object(entry) };
  if (!isEvent(event) || !/^[\w$]+$/.test(event.name)) throw new Error(`Entry ${index + 1} is no valid event.`);
  return [event];
}

/** What is wanted of a contract. */
type Part = "views" | "events";

/** A contract of an `--abi` file. */
export interface ContractAbi {
  name: string;
  /** The functions that only read. */
  views: AbiFunction[];
  /** Read only if they are wanted. */
  events: AbiEvent[];
  /** Set if the ABI is a proxy's own, which lacks the functions that its address answers. */
  proxyHint: string | undefined;
}

const PROXY_MEMBER = /upgrade|implementation|diamondCut|masterCopy/i;

function hintIfProxy({ entries, implementation }: NamedAbi, views: readonly AbiFunction[]): string | undefined {
  const members: { type?: string; name?: string }[] = entries.map(Object);
  const forwardsCalls = members.some(({ type }) => type === "fallback");
  const isProxy = forwardsCalls && (views.length === 0 || members.some(({ name = "" }) => PROXY_MEMBER.test(name)));
  if (!isProxy && !implementation) return undefined;
  const where = implementation ? `, ${implementation}` : ' (on an explorer, see "Read as Proxy")';
  return `This is a proxy's own ABI. Keep the address, and give --abi the ABI of its implementation${where}.`;
}

function chooseContract(
  file: string,
  contracts: readonly ContractAbi[],
  part: Part,
  wanted: string | undefined,
): ContractAbi {
  const list = (some: readonly ContractAbi[]) => some.map(({ name }) => name).join(", ");
  const useful = contracts.filter((contract) => contract[part].length > 0);
  let candidates = useful.length > 0 ? useful : contracts;
  if (wanted !== undefined) {
    candidates = contracts.filter(({ name }) => [wanted, ""].includes(name) || name.endsWith(`:${wanted}`));
  }
  const [only] = candidates;
  if (!only) throw new UsageError(`--contract is ${JSON.stringify(wanted)}, but ${file} has ${list(contracts)}.`);
  if (candidates.length === 1) return only;
  throw new UsageError(`${file} has several contracts. Choose one with --contract: ${list(candidates)}.`);
}

/** Without the boilerplate that esbuild and abitype put around their messages. */
function describeFailure({ message, errors: [syntax] = [] }: Error & Partial<TransformFailure>): string {
  return syntax ? `Line ${syntax.location?.line}: ${syntax.text}.` : message.replace(/\nVersion: .*/, "");
}

/** Hardhat's build info of a large project has some tens of megabytes, and the file is parsed in memory. */
const MAX_FILE_BYTES = 200_000_000;

function readContracts(file: string, part: Part): ContractAbi[] {
  if (!existsSync(file)) throw new UsageError(`--abi names ${file}, which does not exist.`);
  if (statSync(file).size > MAX_FILE_BYTES) {
    throw new UsageError(
      `--abi names ${file}, which has over ${MAX_FILE_BYTES / 1e6} MB. Give the one contract's artifact.`,
    );
  }
  try {
    return findAbis(readTextFile(file)).map((abi) => {
      const views = abi.entries.flatMap(parseView);
      const events = part === "events" ? abi.entries.flatMap(parseEvent) : [];
      return { name: abi.name, views, events, proxyHint: hintIfProxy(abi, views) };
    });
  } catch (error) {
    if (error instanceof UsageError) throw error;
    const why = describeFailure(error as Error).replace(/\s+/g, " ");
    throw new UsageError(`--abi names ${file}, which is not an ABI. ${why}`);
  }
}

/** `contract` is needed only where several in the file have the part that is wanted. */
export const readAbi = (file: string, contract?: string, part: Part = "views"): ContractAbi =>
  chooseContract(file, readContracts(file, part), part, contract);

export const ERC20_VIEWS = parseAbi(["function totalSupply() view returns (uint256)"]);

export const ERC4626_VIEWS = parseAbi([
  "function totalSupply() view returns (uint256)",
  "function totalAssets() view returns (uint256)",
  "function convertToAssets(uint256 shares) view returns (uint256)",
]);

export const ERC20_EVENTS: AbiEvent[] = erc20Abi.filter((item) => item.type === "event");

export const ERC4626_EVENTS: AbiEvent[] = erc4626Abi.filter((item) => item.type === "event");

function describe(one: AbiParameter): string {
  const type = "components" in one ? one.type.replace("tuple", () => `(${describeAll(one.components)})`) : one.type;
  return one.name ? `${type} ${one.name}` : type;
}

const describeAll = (parameters: readonly AbiParameter[]): string => parameters.map(describe).join(", ");

export const formatSignature = ({ name, inputs, outputs }: AbiFunction): string =>
  `function ${name}(${describeAll(inputs)}) view returns (${describeAll(outputs)})`;

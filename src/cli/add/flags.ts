// The flags of `tidemark add`, and the views and events that they choose.
import { partition, uniqBy } from "es-toolkit";
import { type AbiEvent, type AbiFunction, toEventSignature } from "viem";
import { UsageError } from "../errors.ts";
import { printError } from "../output.ts";
import { type ContractAbi, ERC20_EVENTS, ERC20_VIEWS, ERC4626_EVENTS, ERC4626_VIEWS, readAbi } from "./abi.ts";
import type { TargetFlags } from "./target.ts";

export interface AddFlags extends TargetFlags {
  abi?: string;
  contract?: string;
  erc20?: boolean;
  erc4626?: boolean;
  uniswap?: boolean;
  name?: string;
  print?: boolean;
  json?: boolean;
}

export const SAY_WHAT =
  "Say what the contract is: --abi FILE, --erc20 or --erc4626. Only a Uniswap pool is known by itself.";

export function readAbiFlag({ abi, contract, erc20, erc4626, events }: AddFlags): ContractAbi | undefined {
  if (!abi && !erc20 && !erc4626) throw new UsageError(SAY_WHAT);
  if (contract !== undefined && !abi) throw new UsageError("--contract chooses within the file that --abi names.");
  const fromFile = abi ? readAbi(abi, contract, events ? "events" : "views") : undefined;
  if (fromFile?.proxyHint) printError(`note: ${fromFile.proxyHint}`);
  return fromFile;
}

export function chooseViews(flags: AddFlags): AbiFunction[] {
  const { erc20, erc4626 } = flags;
  const fromFile = readAbiFlag(flags)?.views ?? [];
  const views = [...fromFile, ...(erc4626 ? ERC4626_VIEWS : []), ...(erc20 ? ERC20_VIEWS : [])];
  return uniqBy(views, ({ name, inputs }) => `${name}(${inputs.map(({ type }) => type)})`);
}

export function chooseEvents(flags: AddFlags, fromFile: readonly AbiEvent[]): AbiEvent[] {
  const standard = [...(flags.erc4626 ? ERC4626_EVENTS : []), ...(flags.erc20 ? ERC20_EVENTS : [])];
  // Two spellings of one event would put each of its logs into two tables.
  const all = uniqBy(
    [...fromFile, ...standard],
    (event) => `${toEventSignature(event)} ${event.inputs.map(({ indexed }) => !indexed)}`,
  );
  const [anonymous, events] = partition(all, (event) => event.anonymous === true);
  for (const { name } of anonymous)
    printError(`note: ${name} is left out, as it is anonymous: its logs do not say which event they are.`);
  if (events.length === 0) throw new UsageError(`--abi names ${flags.abi}, which has no event to index.`);
  return events;
}

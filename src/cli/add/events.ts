// The events source that `add` drafts.
import { pascalCase, uniqBy } from "es-toolkit";
import type { AbiEvent, AbiParameter, Address } from "viem";
import { evmEvents, fullSignature } from "../../chains/evm/inspect.ts";
import { block, fieldLines } from "./draft.ts";

export interface EventsDraft {
  id: string;
  chainId: number;
  rpcUrlsVar: string;
  contracts: Record<string, { address: Address; startBlock: number | undefined; abi: AbiEvent[] }>;
}

interface Request {
  chainId: number;
  rpcUrlsVar: string;
  address: Address;
  startBlock: number | undefined;
  /** Such as the token's symbol. The source, the contract and the tables are named after it. */
  name: string;
  /** The ids of the config's sources. */
  takenIds: readonly string[];
}

/** Without what a compiler adds, such as `internalType`. */
function tidy(parameter: AbiParameter & { indexed?: boolean }): AbiParameter {
  const { name, type, indexed } = parameter;
  const components = "components" in parameter ? parameter.components.map(tidy) : undefined;
  return { ...(name && { name }), type, ...(indexed && { indexed }), ...(components && { components }) };
}

/** Checked as a config is, so that only a working source is drafted. */
export function draftEvents(request: Request, events: readonly AbiEvent[]): EventsDraft {
  const { chainId, rpcUrlsVar, address, startBlock, takenIds } = request;
  const words = request.name.toLowerCase().match(/[a-z0-9]+/g) ?? [];
  const base = [...(/^[a-z]/.test(words[0] ?? "") ? [] : ["contract"]), ...words]
    .join("-")
    .slice(0, 24)
    .replace(/-$/, "");
  let name = base;
  for (let count = 2; takenIds.includes(`${name}-events`); count++) name = `${base}-${count}`;

  const abi = uniqBy(events, fullSignature).map(
    (event): AbiEvent => ({ type: "event", name: event.name, inputs: event.inputs.map(tidy) }),
  );
  const draft = {
    id: `${name}-events`,
    chainId,
    rpcUrlsVar,
    contracts: { [pascalCase(name)]: { address, startBlock, abi } },
  };
  evmEvents(draft);
  return draft;
}

function inline(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(inline).join(", ")}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  return `{ ${Object.entries(value)
    .map(([name, field]) => `${name}: ${inline(field)}`)
    .join(", ")} }`;
}

function eventLines({ inputs, ...head }: AbiEvent): string[] {
  const inputLines = inputs.map((input) => `${inline(input)},`);
  return block(
    "{",
    [...fieldLines(head), ...(inputs.length > 0 ? block("inputs: [", inputLines, "],") : ["inputs: [],"])],
    "},",
  );
}

/** As TypeScript, for a config's `sources`. */
export function sourceLines({ contracts, ...head }: EventsDraft, series: readonly string[] = []): string[] {
  const contractLines = Object.entries(contracts).flatMap(([name, { abi, ...place }]) =>
    block(`${name}: {`, [...fieldLines(place), ...block("abi: [", abi.flatMap(eventLines), "],")], "},"),
  );
  const contents =
    series.length > 0
      ? [
          "// Without this, each event would be kept as a row of a table too.",
          "on: {},",
          ...block("series: [", series, "],"),
        ]
      : ["// Each event gets a table. For tables of your own, add `tables` and handlers under `on`."];
  return block("evmEvents({", [...fieldLines(head), ...block("contracts: {", contractLines, "},"), ...contents], "}),");
}

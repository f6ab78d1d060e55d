import type { AbiFunction, Address } from "viem";
import { type Probe, type SeriesConfig, seriesSchema, type Token } from "../../chains/evm/inspect.ts";
import { rawOf, scaled, statusOf } from "../../sync/grid/reading.ts";
import { formatSignature } from "./abi.ts";
import { DOES_NOT_FIT, holdsNumber, tryOutputs } from "./outputs.ts";

export interface Contract {
  address: Address;
  /** What the ids of the contract's series begin with. */
  prefix: string;
  startBlock: number | undefined;
  token: Token;
  asset: Token | null;
}

export interface Draft {
  series: SeriesConfig;
  /** The series' present value. */
  now: string | null;
  isUnscaled: boolean;
}

export interface Drafts {
  drafts: Draft[];
  /** The functions that got no series, and why. */
  leftOut: { call: string; why: string }[];
}

type Proposal = Omit<Draft, "now">;

/** A scale is given only where a standard fixes it, because a guessed one would look like a fact. */
function findScale({ token, asset }: Contract, name: string, output: string): Token | null {
  if (name === "totalSupply") return token;
  if (["totalAssets", "convertToAssets"].includes(name)) return asset;
  const isPrice = name === "latestAnswer" || (name === "latestRoundData" && output === "answer");
  return isPrice ? { ...token, symbol: undefined } : null;
}

/** Unlike the usual snake case, it keeps digits and plurals with their word: `sqrt_price_x96`, `total_nfts`. */
export const toSnakeCase = (name: string): string =>
  name
    .replace(/(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?!s(?![a-z]))[a-z])|\$/g, "_")
    .replace(/^_+|_+$/g, "")
    .toLowerCase();

/** A token's symbol as the beginning of an id. Undefined if nothing of it can be used. */
export const slugOf = (symbol: string | undefined): string | undefined =>
  symbol
    ?.toLowerCase()
    .match(/[a-z0-9]+/g)
    ?.join("-");

const isSharePrice = ({ token, asset }: Contract, { name, inputs }: AbiFunction): boolean =>
  name === "convertToAssets" && inputs.length === 1 && asset !== null && token.decimals !== undefined;

/** `output` is a path such as `config.limits[0]`, or empty for a view's only number. */
function proposeSeries(contract: Contract, view: AbiFunction, output: string): Proposal {
  const { address, prefix, startBlock, token } = contract;
  const takesShares = isSharePrice(contract, view);
  const scale = findScale(contract, view.name, output);
  const names = [takesShares ? "sharePrice" : view.name, ...(output.match(/[\w$]+/g) ?? [])];
  const series = {
    id: [prefix, ...names.map(toSnakeCase)].join(".").slice(0, 120),
    address,
    call: formatSignature(view),
    args: takesShares ? [10n ** BigInt(token.decimals ?? 0)] : undefined,
    output: output || undefined,
    decimals: scale?.decimals ?? 0,
    unit: scale?.decimals === undefined ? undefined : scale.symbol,
    startBlock,
  };
  return { series, isUnscaled: scale?.decimals === undefined };
}

/** Checks the series with the config's own schema and calls it, so that only working ones are drafted. */
export async function trySeries(probe: Probe, { series, isUnscaled }: Proposal): Promise<Draft | string> {
  const { data: parsed, error } = seriesSchema.safeParse(series);
  if (error) return error.issues[0]?.message ?? "it is not valid";
  const reading = await probe.read({ ...parsed, source: "" });
  if (rawOf(reading) === null) return statusOf(reading) === "reverted" ? "it reverts now" : DOES_NOT_FIT;
  return { series, now: scaled(reading, series.decimals), isUnscaled };
}

/** Each outcome is a draft, or the reason why there is none. */
async function tryView(probe: Probe, contract: Contract, view: AbiFunction): Promise<(Draft | string)[]> {
  if (view.inputs.length > 0 && !isSharePrice(contract, view)) return ["it needs args"];
  return tryOutputs(view.outputs, (output) => trySeries(probe, proposeSeries(contract, view, output)));
}

export async function draftSeries(probe: Probe, contract: Contract, views: readonly AbiFunction[]): Promise<Drafts> {
  const tried = await Promise.all(
    views
      .filter(({ name, outputs }) => name !== "decimals" && outputs.some(holdsNumber))
      .map(async (view) => ({ call: formatSignature(view), outcomes: await tryView(probe, contract, view) })),
  );
  const drafts = tried.flatMap(({ outcomes }) => outcomes.filter((outcome) => typeof outcome !== "string"));
  // `fee` and `FEE` would get the same id.
  for (const same of Map.groupBy(drafts, ({ series }) => series.id).values()) {
    for (const [index, { series }] of same.entries()) if (index > 0) series.id += `_${index + 1}`;
  }
  const leftOut = tried.flatMap(({ call, outcomes }) => {
    const why = outcomes.find((outcome) => typeof outcome === "string");
    return why ? [{ call, why }] : [];
  });
  return { drafts, leftOut };
}

function literal(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(literal).join(", ")}]`;
  if (typeof value === "bigint") return `10n ** ${String(value).length - 1}n`;
  return typeof value === "number" ? value.toLocaleString("en-US").replaceAll(",", "_") : JSON.stringify(value);
}

export const fieldLines = (fields: object): string[] =>
  Object.entries(fields).flatMap(([name, value]) => (value === undefined ? [] : [`${name}: ${literal(value)},`]));

const indent = (lines: readonly string[]): string[] => lines.map((line) => `  ${line}`);

export const block = (open: string, lines: readonly string[], close: string): string[] => [
  open,
  ...indent(lines),
  close,
];

const UNSCALED = "Unscaled: set decimals if it has any.";

/** As TypeScript, for a source's `series`. Present values would soon be wrong in a file, so they are optional. */
export function seriesLines({ drafts, leftOut }: Drafts, withValues: boolean): string[] {
  const lines = drafts.flatMap(({ series, now, isUnscaled }) => {
    const remark = [withValues && `Now ${now}.`, isUnscaled && UNSCALED].filter(Boolean).join(" ");
    return [...(remark ? [`// ${remark}`] : []), ...block("{", fieldLines(series), "},")];
  });
  return [...lines, ...leftOut.map(({ call, why }) => `// Left out, as ${why}: ${call}`)];
}

import { snakeCase } from "es-toolkit";
import type { AbiFunction, Address } from "viem";
import { type Probe, type SeriesConfig, seriesSchema, type Token } from "../../chains/evm/inspect.ts";
import { rawOf, scaled, statusOf } from "../../sync/grid/reading.ts";
import { numericOutputs, signatureOf } from "./abi.ts";

export interface Contract {
  address: Address;
  /** What its series' ids begin with. */
  prefix: string;
  startBlock: number | undefined;
  token: Token;
  asset: Token | null;
}

export interface Draft {
  series: SeriesConfig;
  /** Its value now, and any doubt about its scale. */
  comment: string;
}

export interface Drafts {
  drafts: Draft[];
  /** The functions that got no series, and why. */
  leftOut: { call: string; why: string }[];
}

/** Only where a standard fixes it. A guessed scale would look like a fact. */
function scaleOf({ token, asset }: Contract, name: string, output: string): Token | null {
  if (name === "totalSupply") return token;
  if (["totalAssets", "convertToAssets"].includes(name)) return asset;
  const isPrice = name === "latestAnswer" || (name === "latestRoundData" && output === "answer");
  return isPrice ? { ...token, symbol: undefined } : null;
}

function seriesOf(contract: Contract, view: AbiFunction): SeriesConfig[] | string {
  const { address, prefix, startBlock, token, asset } = contract;
  const isSharePrice =
    view.name === "convertToAssets" && view.inputs.length === 1 && asset && token.decimals !== undefined;
  if (view.inputs.length > 0 && !isSharePrice) return "it needs args";

  return numericOutputs(view.outputs).map((path) => {
    const output = path.join(".");
    const scale = scaleOf(contract, view.name, output);
    return {
      id: [prefix, ...[isSharePrice ? "sharePrice" : view.name, ...path].map(snakeCase)].join(".").slice(0, 120),
      address,
      call: signatureOf(view),
      args: isSharePrice ? [10n ** BigInt(token.decimals ?? 0)] : undefined,
      output: output || undefined,
      decimals: scale?.decimals ?? Number.NaN,
      unit: scale?.decimals === undefined ? undefined : scale.symbol,
      startBlock,
    };
  });
}

/** Put through the config's own schema and then called, so that whatever is printed is known to work. */
async function tryOut(probe: Probe, proposed: SeriesConfig): Promise<Draft | string> {
  const isRaw = Number.isNaN(proposed.decimals);
  const series = { ...proposed, decimals: isRaw ? 0 : proposed.decimals };
  const { data: parsed, error } = seriesSchema.safeParse(series);
  if (error) return error.issues[0]?.message ?? "it is not valid";
  const reading = await probe.read({ ...parsed, source: "" });
  if (rawOf(reading) === null)
    return statusOf(reading) === "reverted" ? "it reverts now" : "its answer does not fit the ABI";
  return {
    series,
    comment: `Now ${scaled(reading, series.decimals)}${isRaw ? ". Unscaled: set decimals if it has any" : ""}.`,
  };
}

export async function draftSeries(probe: Probe, contract: Contract, views: readonly AbiFunction[]): Promise<Drafts> {
  const tried = await Promise.all(
    views
      .filter(({ name, outputs }) => name !== "decimals" && numericOutputs(outputs).length > 0)
      .map(async (view) => {
        const proposed = seriesOf(contract, view);
        const outcomes =
          typeof proposed === "string" ? [proposed] : await Promise.all(proposed.map((one) => tryOut(probe, one)));
        return { call: signatureOf(view), outcomes };
      }),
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

export const indent = (lines: readonly string[]): string[] => lines.map((line) => `  ${line}`);

/** As TypeScript, to paste into a source's `series`. */
export const seriesLines = ({ drafts, leftOut }: Drafts): string[] => [
  ...drafts.flatMap(({ series, comment }) => [`// ${comment}`, "{", ...indent(fieldLines(series)), "},"]),
  ...leftOut.map(({ call, why }) => `// Left out, as ${why}: ${call}`),
];

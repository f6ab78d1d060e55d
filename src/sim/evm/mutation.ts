/** Damage to one item of a reply, of the kinds that a client can tell from the reply alone. */
import { word } from "./abi.ts";

type Item = { id: unknown; result: unknown };
type Mutation = (item: Item, pick: (below: number) => number) => unknown;

const withResult =
  (change: (result: never, pick: (below: number) => number) => unknown): Mutation =>
  (item, pick) => ({ ...item, result: change(item.result as never, pick) });

const WRONG_TYPES = [null, true, "", "0xzz", "latest", [], {}, ["0x"]];

const OF_ANY: readonly Mutation[] = [
  ({ result }) => ({ result }),
  ({ id }) => ({ id }),
  (item) => ({ ...item, id: -1 }),
  (item) => ({ ...item, id: [item.id] }),
  (item) => ({ ...item, error: { code: -32603, message: { text: "internal error" } } }),
  ({ result }) => result,
  withResult((_, pick) => WRONG_TYPES[pick(WRONG_TYPES.length)]),
];

const OF_HEADERS: readonly Mutation[] = [
  withResult(({ timestamp, ...header }: Record<string, string>) => header),
  withResult((header: Record<string, string>) => ({ ...header, timestamp: `${Number(header.timestamp)}` })),
  withResult((header: Record<string, string>, pick) => ({ ...header, number: WRONG_TYPES[pick(WRONG_TYPES.length)] })),
];

const replaceWord = (hex: string, index: number, value: number): string =>
  hex.slice(0, 2 + 64 * index) + word(value) + hex.slice(66 + 64 * index);

const OF_MULTICALLS: readonly Mutation[] = [
  withResult((hex: string, pick) => hex.slice(0, 3 + pick(hex.length - 3))),
  withResult((hex: string, pick) => hex + word(pick(99))),
  withResult((hex: string) => hex.slice(2)),
  withResult((hex: string) => `${hex.slice(0, -1)}g`),
  // The last call's offset is made the same as the one before it, so that both show one value.
  withResult((hex: string) => {
    const count = Number(`0x${hex.slice(66, 130)}`);
    return replaceWord(hex, count + 1, Number(`0x${hex.slice(2 + 64 * count, 66 + 64 * count)}`));
  }),
  withResult((hex: string, pick) => replaceWord(hex, 1, pick(2))),
];

export function mutate(item: string, isMulticall: boolean, random: () => number): string {
  const parsed: Item = JSON.parse(item);
  const pick = (below: number) => Math.floor(random() * below);
  const isHeader = typeof parsed.result === "object" && parsed.result !== null;
  const isAggregate = isMulticall && typeof parsed.result === "string" && parsed.result !== "0x";
  const mutations = [...OF_ANY, ...(isHeader ? OF_HEADERS : []), ...(isAggregate ? OF_MULTICALLS : [])];
  return JSON.stringify((mutations[pick(mutations.length)] as Mutation)(parsed, pick) ?? null);
}

import * as fc from "fast-check";
import { concat, decodeEventLog, encodeAbiParameters, pad, parseAbiItem, toEventSelector, toHex } from "viem";
import { expect, test } from "vitest";
import { isHashed } from "../../src/chains/evm/events/abi.ts";
import { eventDecoder } from "../../src/chains/evm/events/decode.ts";

fc.configureGlobal({ seed: 2027 });

const bytes = (size) => fc.uint8Array(size).map((array) => toHex(array));
const exactly = (length) => ({ minLength: length, maxLength: length });
const narrowed = (bits) => (value) => (bits > 48 ? value : Number(value));
const width = fc.integer({ min: 1, max: 32 });

/** A parameter, and the values that it can have. */
const { parameter } = fc.letrec((tie) => ({
  parameter: fc.oneof({ maxDepth: 3, depthSize: "medium" }, tie("word"), tie("word"), tie("array"), tie("tuple")),
  word: fc.oneof(
    fc.constant({ type: "address", values: bytes(exactly(20)) }),
    fc.constant({ type: "bool", values: fc.boolean() }),
    fc.constant({ type: "bytes", values: bytes({ maxLength: 70 }) }),
    fc.constant({ type: "string", values: fc.string({ unit: "grapheme" }) }),
    width.map((size) => ({ type: `bytes${size}`, values: bytes(exactly(size)) })),
    width.map((size) => ({
      type: `uint${8 * size}`,
      values: fc.bigInt(0n, 256n ** BigInt(size) - 1n).map(narrowed(8 * size)),
    })),
    width.map((size) => {
      const half = 256n ** BigInt(size) / 2n;
      return { type: `int${8 * size}`, values: fc.bigInt(-half, half - 1n).map(narrowed(8 * size)) };
    }),
  ),
  array: fc.tuple(tie("parameter"), fc.constantFrom("", "", 1, 2)).map(([element, length]) => ({
    ...element,
    type: `${element.type}[${length}]`,
    values: fc.array(element.values, length ? exactly(length) : { maxLength: 3 }),
  })),
  tuple: fc.tuple(fc.array(tie("parameter"), { minLength: 1, maxLength: 3 }), fc.boolean()).map(([members, named]) => ({
    type: "tuple",
    components: members.map(({ values: _, ...member }, index) => ({ ...member, name: named ? `m${index}` : "" })),
    values: fc.tuple(...members.map(({ values }) => values)),
  })),
}));

const logs = fc
  .tuple(fc.array(fc.tuple(parameter, fc.boolean()), { minLength: 1, maxLength: 5 }), fc.boolean())
  .chain(([parameters, named]) => {
    const inputs = parameters.map(([{ values: _, ...input }, indexed], index) => {
      return { ...input, name: named ? `a${index}` : "", indexed: indexed && index < 3 };
    });
    const event = { type: "event", name: "Made", inputs };
    return fc.tuple(...parameters.map(([{ values }]) => values)).map((values) => {
      const topic = (input, index) => (isHashed(input) ? pad("0xab") : encodeAbiParameters([input], [values[index]]));
      const topics = inputs.flatMap((input, index) => (input.indexed ? [topic(input, index)] : []));
      const inData = (_, index) => !inputs[index].indexed;
      const data = encodeAbiParameters(inputs.filter(inData), values.filter(inData));
      return { event, log: { topics: [toEventSelector(event), ...topics], data } };
    });
  });

const comparable = (args) =>
  JSON.stringify(args, (_, value) => {
    if (typeof value === "bigint") return `${value}n`;
    if (typeof value === "string")
      return /^0x[\da-f]{40}$/i.test(value) ? value.toLowerCase() : value.replace(/^\ufeff/, "");
    return value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => a.localeCompare(b)))
      : value;
  });

const byViem = (event, log) => decodeEventLog({ abi: [event], ...log }).args;

test("any event decodes as it does in viem", async () => {
  const agrees = ({ event, log }) =>
    void expect(comparable(eventDecoder(event)(log))).toBe(comparable(byViem(event, log)));
  await fc.assert(fc.property(logs, agrees), { numRuns: 400 });
});

test("a damaged log is refused, or else decodes as it does in viem", async () => {
  const damage = fc.tuple(fc.nat(), fc.constantFrom("00", "01", "20", "40", "ff"), fc.constantFrom(0, 0, 2, 64));
  let refused = 0;
  await fc.assert(
    fc.property(logs, damage, ({ event, log }, [place, byte, cut]) => {
      fc.pre(log.data.length > 2);
      const at = 2 + 2 * (place % (log.data.length / 2 - 1));
      const data = (log.data.slice(0, at) + byte + log.data.slice(at + 2)).slice(0, log.data.length - cut);
      const args = eventDecoder(event)({ ...log, data });
      if (typeof args === "string") refused += 1;
      // viem wants the padding after the last value.
      else expect(comparable(args)).toBe(comparable(byViem(event, { ...log, data: data + "0".repeat(64) })));
    }),
    { numRuns: 400 },
  );
  expect(refused).toBeGreaterThan(40);
});

const word = (value) => toHex(value, { size: 32 });

function decode(signature, topics, ...data) {
  const event = parseAbiItem(`event ${signature}`);
  return eventDecoder(event)({ topics: [toEventSelector(event), ...topics], data: concat(["0x", ...data]) });
}

const TRANSFER = "Transfer(address indexed from, address indexed to, uint256 value)";

test.each([
  ["an ERC-721 transfer", [TRANSFER, [word(1), word(2), word(3)]], "it has 4 topics, not 3"],
  ["a missing topic", [TRANSFER, [word(1)], word(3)], "it has 2 topics, not 3"],
  ["short data", [TRANSFER, [word(1), word(2)], "0x01"], "its data is too short"],
  ["trailing data", [TRANSFER, [word(1), word(2)], word(3), word(4)], "its data is too long"],
  ["high bits in an address", [TRANSFER, [word(2n ** 160n), word(2)], word(3)], "a value does not fit address"],
  ["300 in a uint8", ["E(uint8 a)", [], word(300)], "a value does not fit uint8"],
  ["128 in an int8", ["E(int8 a)", [], word(128)], "a value does not fit int8"],
  ["a bool of 2", ["E(bool a)", [], word(2)], "a value does not fit bool"],
  ["a fifth byte in a bytes4", ["E(bytes4 a)", [], word(1)], "a value does not fit bytes4"],
  ["an endless array", ["E(uint256[] a)", [], word(32), word(2n ** 255n)], "its data is too short"],
  [
    "a thousand offsets to one long value",
    [
      "E(bytes[] a)",
      [],
      word(32),
      word(1000),
      ...Array(1000).fill(word(32_000)),
      word(32_000),
      toHex(0, { size: 32_000 }),
    ],
    "its values overlap",
  ],
])("%s is refused", (_, log, reason) => {
  expect(decode(...log)).toBe(reason);
});

test("a string keeps its NUL and its byte order mark, and bytes that are not UTF-8 become U+FFFD", () => {
  expect(decode("E(string a)", [], word(32), word(7), pad("0xefbbbf6100ff62", { dir: "right" }))).toEqual({
    a: "\ufeffa\0\ufffdb",
  });
});

test("an anonymous event has no selector among its topics", () => {
  const event = { ...parseAbiItem("event Note(bytes4 indexed sig, uint8 n)"), anonymous: true };
  expect(eventDecoder(event)({ topics: [pad("0x12345678", { dir: "right" })], data: word(7) })).toEqual({
    sig: "0x12345678",
    n: 7,
  });
});

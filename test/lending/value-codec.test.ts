import { ScVal } from "@stellar/stellar-sdk/xdr";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { decodeValue, valueEncoder } from "../../src/chains/soroban/value-codec.ts";
import { accountNamed, contractNamed } from "../../src/sim/stellar/scval.ts";

const integer = (type, min, max) => fc.bigInt({ min, max: max - 1n }).map((number) => ({ [type]: String(number) }));

const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom("void", { bool: false }, { i32: -1 }, { bytes: "00ff" }, { string: "\\xff" }, { symbol: "\\xc3" }),
    fc.constantFrom({ address: accountNamed("a") }, { address: contractNamed("a") }, { vec: null }, { map: null }),
    fc.stringMatching(/^\w{0,32}$/).map((symbol) => ({ symbol })),
    fc.nat(2 ** 32 - 1).map((u32) => ({ u32 })),
    integer("u64", 0n, 2n ** 64n),
    integer("i128", -(2n ** 127n), 2n ** 127n),
    integer("u256", 0n, 2n ** 256n),
    fc.array(tie("value"), { maxLength: 4 }).map((vec) => ({ vec })),
    fc.array(fc.record({ key: tie("value"), val: tie("value") }), { maxLength: 3 }).map((map) => ({ map })),
  ),
}));

test("any value is converted as the SDK converts it", () => {
  const encode = valueEncoder();
  const property = fc.property(value, (json) => {
    const parsed = ScVal.fromJson(json);
    const xdr = parsed.toXdr("base64");
    expect(JSON.stringify(decodeValue(xdr))).toBe(JSON.stringify(parsed.toJson()));
    expect(encode(decodeValue(xdr))).toBe(xdr);
  });
  fc.assert(property, { numRuns: 500 });
});

test.each(["", "AAAA", "AAAAAwAAAAEAAAAA", "AAAA/w==", "not base64!"])("%j is refused", (text) => {
  expect(() => decodeValue(text)).toThrow();
});

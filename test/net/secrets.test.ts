import { expect, test } from "vitest";
import { endpointName, redactor } from "../../src/core/secrets.ts";

test.each([
  ["https://0F3a9c1be27d4e55.eth.rpc.example.com/", "0F3a9c1be27d4e55"],
  ["https://lettersonlykey.example.com", "lettersonlykey"],
  ["https://eth-0f3a9c1b.example.com", "eth-0f3a9c1b"],
  ["https://nd-123-456-789.example.com", "nd-123-456-789"],
  ["http://lettersonlykey.localhost:8545", "lettersonlykey"],
  ["https://0f3a9c1be27d4e55.example", "0f3a9c1be27d4e55"],
  ["https://example.com/mainnet/lettersonlykey/", "lettersonlykey"],
  ["https://example.com/bot1:0f3a9c1be27d", "0f3a9c1be27d"],
  ["https://example.com/ab%2Bcd%2Fef12", "ab+cd/ef12"],
  ["https://example.com/?0f3a9c1be27d", "0f3a9c1be27d"],
  ["https://example.com/?network=0f3a9c1be27d", "0f3a9c1be27d"],
  ["https://example.com/?network=ethereum&dkey=abc123", "abc123"],
  ["https://example.com/?k=ab+cd/ef12==", "ab+cd/ef12=="],
  ["https://example.com/#0f3a9c1be27d", "0f3a9c1be27d"],
  ["https://k9x2m4.rpc.example.com/", "k9x2m4"],
  ["https://eth-mainnet-0f3a9c1be27d.example.com/", "0f3a9c1be27d"],
  ["https://example.com/v2/eth_0f3a9c1be27d.json", "0f3a9c1be27d"],
  ["https://example.com/?to=https%3A%2F%2Fnode.example%2F0f3a9c1be27d", "0f3a9c1be27d"],
  ["https://example.com/?authorization=Bearer%200f3a9c1be27d", "0f3a9c1be27d"],
  ["https://user:open%20sesame@example.com", "open sesame"],
])("the key of %s is in no name and no text", (url, key) => {
  expect(redactor([url])(`bad key ${key}, or ${key.toLowerCase()}`)).toBe("bad key [redacted], or [redacted]");
  expect(endpointName(url)).not.toContain(key.toLowerCase());
});

test.each([
  ["https://eth-mainnet.g.alchemy.com/v2/0f3a9c1be27d", "eth-mainnet.g.alchemy.com"],
  ["https://bsc-dataseed1.bnbchain.org", "bsc-dataseed1.bnbchain.org"],
  ["https://zora-mainnet.publicnode.com", "zora-mainnet.publicnode.com"],
  ["https://0f3a9c1be27d4e55.eth.rpc.example.com:8443", "*.eth.rpc.example.com:8443"],
  ["http://my-own-geth:8545", "my-own-geth:8545"],
  ["http://[::1]:8545/0f3a9c1be27d", "[::1]:8545"],
])("%s is called %s", (url, name) => {
  expect(endpointName(url)).toBe(name);
  expect(redactor([url])(name)).toBe(name);
});

test("a URL's ordinary words, and those of a source's id, are left alone", () => {
  const urls = ["https://example.com/mainnet/?network=ethereum", "https://example.com/somechain/?chain=otherchain"];
  const text = "source=ethereum source=somechain-pools /mainnet/ otherchain";
  expect(redactor(urls, ["somechain-pools"])(text)).toBe(text);
});

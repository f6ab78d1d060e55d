import { expect, test } from "vitest";
import { headersToForward } from "../../src/cli/local/proxy.ts";

test.each([
  ["192.0.2.1", "192.0.2.1"],
  ["::ffff:192.0.2.1", "::ffff:192.0.2.1"],
  [undefined, "unknown"],
  ["::ffff:127.0.0.1", "198.51.100.1"],
  ["::1", "198.51.100.1"],
])("a connection from %s that claims another address is forwarded as %s", (remoteAddress, forwarded) => {
  const headers = { accept: "text/csv", "x-forwarded-for": "198.51.100.1", "mf-cf-blob": "{" };
  expect(headersToForward({ headers, socket: { remoteAddress } })).toEqual({
    accept: "text/csv",
    "x-forwarded-for": forwarded,
  });
});

import { expect, onTestFinished, test, vi } from "vitest";
import { fetchReceiptLogs } from "../../../src/chains/evm/events/blocks.ts";
import { RpcClient } from "../../../src/chains/evm/rpc/client.ts";
import { createLogger } from "../../../src/core/log.ts";
import { readSettings } from "../../../src/core/settings.ts";
import { TOKEN } from "./support.ts";

const hash = `0x${"ab".repeat(32)}`;
const place = { blockNumber: "0x7", blockHash: hash, transactionHash: hash };
const receipt = { ...place, logs: [{ ...place, logIndex: "0x0", address: TOKEN, topics: [hash], data: "0x" }] };

test("an empty list of receipts is not believed because an earlier reply, which broke off, had some", async () => {
  const results = {
    eth_chainId: "0x1",
    eth_getBlockReceipts: [],
    eth_getBlockByNumber: { number: "0x7", timestamp: "0x1", hash, transactions: [hash] },
    eth_getTransactionReceipt: receipt,
  };
  let hasBrokenOff = false;
  const spy = vi.spyOn(globalThis, "fetch").mockImplementation(async (_, { body }) => {
    const { id, method } = JSON.parse(body);
    if (method !== "eth_getBlockReceipts" || hasBrokenOff) return Response.json({ id, result: results[method] });
    hasBrokenOff = true;
    return new Response(JSON.stringify({ id, result: [receipt, receipt] }).slice(0, -20));
  });
  onTestFinished(() => spy.mockRestore());
  const settings = readSettings({});
  const host = { settings, log: createLogger(settings, String), redact: String };
  const node = new RpcClient(["http://127.0.0.1/receipts"], 1, host);

  expect(await fetchReceiptLogs(node, 7, () => true)).toMatchObject([{ block: 7, address: TOKEN }]);
});

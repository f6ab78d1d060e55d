// What nodes have been seen to do to those who read logs.
import { ADDRESS_CAPS, RANGE_CAPS, RESULT_CAPS } from "../../../src/sim/evm/logs/caps.ts";
import { START } from "../events/support.ts";

const fault = (name, patch, more) => ({ name: `node: ${name}`, patch, ...more });

const outage = (patch) => fault("down", patch, { isOutage: true });

/** No answer shows it, so only an audit can know. */
const hidden = (name, patch) => fault(name, patch, { isHidden: true });

const anyStyle = ({ random }, caps) => random.pick(Object.keys(caps));

export const EVENT_FAULTS = [
  ...["http-503", "http-503", "http-401", "hang", "hang", "drop"].map((down) => outage({ down })),
  ...["http429", "truncatedJson", "missingItem", "nullHeader"].map((kind) =>
    fault("flaky", { flaky: { [kind]: 0.2 } }),
  ),
  fault("range cap", (node) => ({ logRangeCap: { blocks: 60, style: anyStyle(node, RANGE_CAPS) } })),
  fault("result cap", (node) => ({ logResultCap: { logs: 20, style: anyStyle(node, RESULT_CAPS) } })),
  fault("address cap", (node) => ({ logAddressCap: { addresses: 1, style: anyStyle(node, ADDRESS_CAPS) } })),
  fault("head behind the chain's", { lagBlocks: 5 }),
  fault("no receipts", { missingMethods: ["eth_getBlockReceipts"] }),

  ...[10, 12, 25].map((logsCutAt) => fault("list cut short", { logsCutAt })),
  fault("list cut short", { logsCutAt: 20, reversedLogs: true }),
  ...[3, 100].map((logLagBlocks) => fault("empty list near the head", { logLagBlocks })),
  ...[false, true].map((keepsReceipts) =>
    fault("empty list for pruned history", { logsPrunedBelow: { block: START + 100, keepsReceipts } }),
  ),
  fault("logs only by block hash", { logsOnlyByHash: true }),
  fault("repeated logs", { repeatedLogs: true }),
  fault("removed logs", { removedLogs: true }),
  ...["per-transaction", "zero"].map((logIndexes) => fault("logs that share an index", { logIndexes })),
  fault("shifted and huge indexes", { logIndexes: "huge" }),
  ...["absent", "zero", "number"].map((blockTimestamps) => fault("odd block timestamps", { blockTimestamps })),
  ...["zero", "ones"].map((blooms) => fault("misleading blooms", { blooms })),
  fault("blooms of earlier blocks", { bloomLagBlocks: 3 }),

  hidden("empty list at random", { flaky: { emptyLogs: 0.2 } }),
  hidden("a block's logs missing", (node) => ({ missingLogs: node.someLogs().map(({ block }) => ({ block })) })),
  hidden("single logs missing", (node) => ({ missingLogs: node.someLogs() })),
  hidden("logs missing from receipts too", (node) => ({
    missingLogs: node.someLogs().map((log) => ({ ...log, fromReceipts: true })),
  })),
  hidden("logs missing from wide ranges", (node) => ({
    missingLogs: node.someLogs().map((log) => ({ ...log, beyondBlocks: 10 })),
  })),
];

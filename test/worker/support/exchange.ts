import { expect } from "vitest";
import { exchange } from "../../../src/presets/exchange/index.ts";
import { variablesFor } from "../../../src/sim/exchange/demo.ts";
import { deploy, followingClock, networks } from "./deployment.ts";
import { countPruned } from "./logs.ts";

export const READER = { Authorization: "Bearer the-read-token" };

/** Both sources sleep between cycles, so that a test decides when they read. */
export const asleep = ({ canton, engine } = {}) =>
  exchange({ canton: { pollMs: 60_000, ...canton }, engine: { pollMs: 60_000, ...engine } });

export async function simulatedExchange(spec = {}, options = {}) {
  return followingClock(await networks.mount("exchange", spec, options));
}

/** A Worker on empty storage, pointed at a new simulated exchange in which nothing has happened yet. */
export async function deployExchange({ config = asleep(), spec, options, variables } = {}) {
  const node = await simulatedExchange(spec, options);
  const worker = await deploy(config, { ...(await variablesFor(node)), READ_TOKEN: "the-read-token", ...variables });
  return { node, worker };
}

/** Runs the sources to rest, without the rest of a cycle. */
export const sync = (worker, ...sources) => worker.cycle({ steps: ["index"], ...(sources.length > 0 && { sources }) });

/** Every item of a list, oldest first, through all its pages. */
export async function listAll(worker, name, query = {}) {
  const items = [];
  for (let cursor = ""; cursor !== null; ) {
    const parameters = new URLSearchParams({ order: "asc", limit: "1000", ...query, ...(cursor && { cursor }) });
    const page = await worker.json(`/v1/exchange/${name}?${parameters}`, { headers: READER });
    if (page.error) throw new Error(page.error.message);
    items.push(...page.items);
    cursor = page.next;
  }
  return items;
}

/** Rows without their empty fields, and without those that only the indexer knows. */
function comparable(rows, ...own) {
  const kept = ([field, value]) => value != null && !own.includes(field);
  return rows.map((row) => Object.fromEntries(Object.entries(row).filter(kept)));
}

export async function expectEngineMirrored(worker, node) {
  const books = await node.act("books");
  for (const name of ["orders", "fills", "triggers", "positions"]) {
    const ours = comparable(await listAll(worker, name), "seq", "number", "createdAt", "updatedSeq", "updatedAt");
    expect(ours, name).toEqual(comparable(books[name]));
  }
  const [{ rows }] = await worker.query('SELECT count(*) AS "rows" FROM engine_events');
  expect(rows + (await countPruned(worker, "engine"))).toBe(books.seq);
}

const TEMPLATES = {
  vaults: "Vault",
  deposit_receipts: "DepositReceipt",
  withdrawal_requests: "WithdrawalRequest",
  withdrawal_counters: "WithdrawalCounter",
  batch_manifests: "BatchManifest",
  user_batches: "UserBatch",
};

/** Times by their value, and everything else as text. */
const plain = (row) =>
  Object.fromEntries(
    Object.entries(row).map(([field, value]) => [field, field.endsWith("At") ? Date.parse(value) : String(value)]),
  );

/** With `activeOnly`, as far as a bootstrap can: the current contracts, in any order. */
export async function expectLedgerMirrored(worker, node, { activeOnly = false } = {}) {
  const { contracts } = await node.act("books");
  const inOrder = (rows) => (activeOnly ? rows.toSorted((a, b) => a.contractId.localeCompare(b.contractId)) : rows);
  for (const [name, entity] of Object.entries(TEMPLATES)) {
    const theirs = contracts
      .filter(({ template, archivedOffset }) => template.endsWith(`:${entity}`) && !(activeOnly && archivedOffset))
      .map(({ contractId, createdOffset, createdAt, archivedOffset, payload: { operator, ...fields } }) => {
        const status = archivedOffset ? "archived" : "active";
        return { contractId, status, createdOffset, createdAt, archivedOffset, ...fields };
      });
    const ours = await listAll(worker, name, activeOnly ? { status: "active" } : {});
    const own = ["number", "templateId", "payload", "archivedAt", "walCheck"];
    expect(inOrder(comparable(ours, ...own).map(plain)), name).toEqual(inOrder(comparable(theirs).map(plain)));
  }
}

import { mapValues, snakeCase } from "es-toolkit";
import { z } from "zod";
import type { ContractTable } from "../../../chains/canton/columns.ts";
import { type DamlType, type Template, Templates } from "../../../chains/canton/templates.ts";
import {
  batchManifests,
  depositReceipts,
  userBatches,
  vaults,
  withdrawalCounters,
  withdrawalRequests,
} from "./schema.ts";

/** By default a column takes the payload's field of its own name. */
const DEFAULTS = {
  vaults: {
    table: vaults,
    template: "#exchange:Exchange.Vault:Vault",
    types: { owner: "Text", asset: "Text", balance: "Decimal" },
  },
  deposit_receipts: {
    table: depositReceipts,
    template: "#exchange:Exchange.Deposit:DepositReceipt",
    types: { owner: "Text", depositId: "Text", asset: "Text", amount: "Decimal", depositedAt: "Time" },
  },
  withdrawal_requests: {
    table: withdrawalRequests,
    template: "#exchange:Exchange.Withdrawal:WithdrawalRequest",
    types: {
      owner: "Text",
      nonce: "Int",
      asset: "Text",
      amount: "Decimal",
      destination: "Optional Text",
      requestedAt: "Time",
    },
  },
  withdrawal_counters: {
    table: withdrawalCounters,
    template: "#exchange:Exchange.Withdrawal:WithdrawalCounter",
    types: { owner: "Text", nextNonce: "Int" },
  },
  batch_manifests: {
    table: batchManifests,
    template: "#exchange:Exchange.Settlement:BatchManifest",
    types: { batchId: "Int", fromSeq: "small Int", toSeq: "small Int", walHash: "Text", userCount: "small Int" },
  },
  user_batches: {
    table: userBatches,
    template: "#exchange:Exchange.Settlement:UserBatch",
    types: {
      batchId: "Int",
      owner: "Text",
      asset: "Text",
      realizedPnl: "Decimal",
      fees: "Decimal",
      funding: "Decimal",
      netAmount: "Decimal",
    },
  },
} satisfies Record<string, { table: object; template: string; types: Record<string, DamlType> }>;

type TableName = keyof typeof DEFAULTS;

export interface TableMapping {
  /** `#package-name:Module:Entity`. */
  template?: string;
  /** From a column to a dotted path in the contract's payload, or to null if the template lacks it. */
  fields?: Record<string, string | null>;
}

/** Null for a table that the ledger has no template for. */
export type TablesConfig = { [Name in TableName]?: TableMapping | null };

export const LEDGER_TABLES = Object.values(DEFAULTS).map(({ table }) => table as unknown as ContractTable);

const TEMPLATE_HINT = "expected #package-name:Module:Entity, with the package's name and not its id";
const PATH_HINT = "expected a dotted path such as holding.amount, or null";

const path = z
  .string(PATH_HINT)
  .regex(/^[^.\s]+(\.[^.\s]+)*$/, PATH_HINT)
  .nullable()
  .optional();

function mappingSchema({ table, template, types }: (typeof DEFAULTS)[TableName]) {
  // A column goes by its name in SQL or by its name in JSON.
  const spellings = Object.keys(types).flatMap((column) => [column, snakeCase(column)]);
  return z
    .strictObject({
      template: z
        .string(TEMPLATE_HINT)
        .regex(/^#[\w-]+:[\w.$]+:[\w.$]+$/, TEMPLATE_HINT)
        .default(template),
      fields: z.strictObject(Object.fromEntries(spellings.map((name) => [name, path]))).default({}),
    })
    .transform(({ template: id, fields }): Template => {
      const pathOf = (column: string) =>
        [fields[snakeCase(column)], fields[column], column].find((given) => given !== undefined);
      const mapped = Object.entries(types).map(([column, type]) => [column, { type, path: pathOf(column) }]);
      return { table: table as unknown as ContractTable, id, fields: Object.fromEntries(mapped) };
    })
    .nullable()
    .prefault({});
}

export const tablesSchema = z
  .strictObject(mapValues(DEFAULTS, mappingSchema))
  .transform((tables) => Object.values(tables).filter((template) => template !== null))
  // To a participant, no templates means every template.
  .refine((all) => all.length > 0, "expected at least one table")
  .refine((all) => new Set(all.map(({ id }) => id)).size === all.length, "expected another template for each table")
  .transform((all) => new Templates(all))
  .prefault({});

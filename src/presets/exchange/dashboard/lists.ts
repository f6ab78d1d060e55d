import type { Column } from "../../../dashboard/ui/table.tsx";
import {
  account,
  badge,
  figure,
  type Item,
  id,
  money,
  payload,
  signature,
  status,
  text,
  time,
  word,
} from "./cells.tsx";

export interface ListView {
  name: string;
  label: string;
  columns: Column<Item>[];
  /** The label of each parameter that it can be searched by. */
  filters: Record<string, string>;
  /** Each choice of `status`, by what it sends. The first is the default. */
  statuses?: Record<string, string>;
}

/** Stands for no filter on status. */
export const ALL = "all";

const OWN_IDS: Record<string, ListView["filters"]> = {
  orders: { orderId: "Order id" },
  fills: { fillId: "Fill id" },
  triggers: { triggerId: "Trigger id" },
  deposit_receipts: { depositId: "Deposit id" },
  batch_manifests: { batchId: "Batch" },
  user_batches: { batchId: "Batch" },
};

const OWNER = { account: "Account", market: "Market" };

function ofEngine(name: string, label: string, columns: Column<Item>[], statuses?: ListView["statuses"]): ListView {
  const owner = [account(name, "account"), text("Market", "market")];
  return { name, label, statuses, filters: { ...OWNER, ...OWN_IDS[name] }, columns: [...owner, ...columns] };
}

function ofLedger(name: string, label: string, columns: Column<Item>[], currentFirst = false): ListView {
  const life = [
    status,
    id("Contract", "contractId"),
    figure("Offset", "createdOffset"),
    time("Created, UTC", "createdAt"),
  ];
  const all = { [ALL]: "All" };
  const statuses = { ...(!currentFirst && all), active: "Active", archived: "Archived", ...all };
  const ids = { ...OWN_IDS[name], contractId: "Contract id" };
  if (name === "batch_manifests") return { name, label, statuses, filters: ids, columns: [...columns, ...life] };
  return {
    name,
    label,
    statuses,
    filters: { account: OWNER.account, ...ids },
    columns: [account(name, "owner"), ...columns, ...life],
  };
}

const side = word("Side", "side");
const asset = text("Asset", "asset");
const batch = figure("Batch", "batchId");
const changed = time("Changed, UTC", "updatedAt");
const earnings = [money("Realised PnL", "realizedPnl"), money("Fees", "fees"), money("Funding", "funding")];

export const ENGINE_LISTS: ListView[] = [
  ofEngine(
    "orders",
    "Orders",
    [
      id("Order", "orderId"),
      side,
      word("Kind", "kind"),
      figure("Price", "price"),
      figure("Size", "size"),
      figure("Filled", "filledSize"),
      status,
      changed,
    ],
    {
      [ALL]: "All",
      "open,partially_filled": "Live",
      filled: "Filled",
      "cancelled,expired": "Closed",
      rejected: "Rejected",
    },
  ),
  ofEngine("fills", "Fills", [
    id("Fill", "fillId"),
    id("Order", "orderId"),
    side,
    word("Role", "role"),
    word("Kind", "kind"),
    figure("Price", "price"),
    figure("Size", "size"),
    money("Fee", "fee"),
    money("Realised PnL", "realizedPnl"),
    time("Time, UTC", "createdAt"),
  ]),
  ofEngine(
    "triggers",
    "Triggers",
    [
      id("Trigger", "triggerId"),
      word("Kind", "kind"),
      side,
      figure("Trigger price", "triggerPrice"),
      figure("Size", "size"),
      figure("Limit", "limitPrice"),
      figure("Fired size", "firedSize"),
      figure("Fired limit", "firedLimit"),
      id("Fired order", "firedOrderId"),
      status,
      changed,
    ],
    { [ALL]: "All", armed: "Armed", fired: "Fired", cancelled: "Cancelled" },
  ),
  ofEngine(
    "positions",
    "Positions",
    [figure("Size", "size"), figure("Entry price", "entryPrice"), ...earnings, changed],
    { open: "Open", flat: "Flat", [ALL]: "All" },
  ),
  {
    name: "events",
    label: "Signed log",
    filters: { ...OWNER, type: "Record type" },
    columns: [
      figure("Record", "seq"),
      word("Type", "type"),
      account("events", "account"),
      text("Market", "market"),
      payload,
      id("Hash", "hash"),
      signature,
      time("Time, UTC", "ts"),
    ],
  },
];

export const LEDGER_LISTS: ListView[] = [
  ofLedger("vaults", "Vaults", [asset, money("Balance", "balance")], true),
  ofLedger("deposit_receipts", "Deposits", [id("Deposit", "depositId"), asset, figure("Amount", "amount")]),
  ofLedger("withdrawal_requests", "Withdrawals", [
    figure("Nonce", "nonce"),
    asset,
    figure("Amount", "amount"),
    id("Destination", "destination"),
  ]),
  ofLedger("withdrawal_counters", "Counters", [figure("Next nonce", "nextNonce")], true),
  ofLedger("batch_manifests", "Settlements", [
    batch,
    figure("From record", "fromSeq"),
    figure("To record", "toSeq"),
    figure("Accounts", "userCount"),
    id("Log hash", "walHash"),
    badge("Cross-check", "walCheck"),
  ]),
  ofLedger("user_batches", "Settled accounts", [batch, ...earnings, money("Net", "netAmount")]),
];

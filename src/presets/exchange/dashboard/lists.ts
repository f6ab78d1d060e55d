import type { Column } from "../../../dashboard/ui/table.tsx";
import { account, badge, figure, type Item, rounded, text, time } from "./cells.tsx";

export interface ListView {
  name: string;
  label: string;
  columns: Column<Item>[];
  filters: ("account" | "market" | "type")[];
  /** Each choice of `status`, by what it sends. The first is the default. */
  statuses?: Record<string, string>;
}

/** Stands for no filter on status. */
export const ALL = "all";

function ofEngine(name: string, label: string, columns: Column<Item>[], statuses?: ListView["statuses"]): ListView {
  const owner = [account(name, "account"), text("Market", "market")];
  return { name, label, statuses, filters: ["account", "market"], columns: [...owner, ...columns] };
}

function ofLedger(name: string, label: string, columns: Column<Item>[], currentFirst = false): ListView {
  const life = [badge("Status", "status"), figure("Offset", "createdOffset"), time("Created, UTC", "createdAt")];
  const all = { [ALL]: "All" };
  const statuses = { ...(!currentFirst && all), active: "Active", archived: "Archived", ...all };
  if (name === "batch_manifests") return { name, label, statuses, filters: [], columns: [...columns, ...life] };
  return { name, label, statuses, filters: ["account"], columns: [account(name, "owner"), ...columns, ...life] };
}

const side = text("Side", "side");
const asset = text("Asset", "asset");
const batch = figure("Batch", "batchId");
const status = badge("Status", "status");
const changed = time("Changed, UTC", "updatedAt");
const earnings = [rounded("Realised PnL", "realizedPnl"), rounded("Fees", "fees"), rounded("Funding", "funding")];

export const ENGINE_LISTS: ListView[] = [
  ofEngine(
    "orders",
    "Orders",
    [
      text("Order", "orderId"),
      side,
      text("Kind", "kind"),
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
    side,
    text("Role", "role"),
    text("Kind", "kind"),
    figure("Price", "price"),
    figure("Size", "size"),
    rounded("Fee", "fee"),
    rounded("Realised PnL", "realizedPnl"),
    time("Time, UTC", "createdAt"),
  ]),
  ofEngine(
    "triggers",
    "Triggers",
    [
      text("Kind", "kind"),
      side,
      figure("Trigger price", "triggerPrice"),
      figure("Size", "size"),
      figure("Limit", "limitPrice"),
      figure("Fired size", "firedSize"),
      figure("Fired limit", "firedLimit"),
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
    filters: ["type"],
    columns: [
      figure("Record", "seq"),
      text("Type", "type"),
      text("Hash", "hash"),
      text("Key", "keyId"),
      text("Signature", "sig"),
      time("Time, UTC", "ts"),
    ],
  },
];

export const LEDGER_LISTS: ListView[] = [
  ofLedger("vaults", "Vaults", [asset, rounded("Balance", "balance")], true),
  ofLedger("deposit_receipts", "Deposits", [text("Deposit", "depositId"), asset, figure("Amount", "amount")]),
  ofLedger("withdrawal_requests", "Withdrawals", [
    figure("Nonce", "nonce"),
    asset,
    figure("Amount", "amount"),
    text("Destination", "destination"),
  ]),
  ofLedger("withdrawal_counters", "Counters", [figure("Next nonce", "nextNonce")], true),
  ofLedger("batch_manifests", "Settlements", [
    batch,
    figure("From record", "fromSeq"),
    figure("To record", "toSeq"),
    figure("Accounts", "userCount"),
    text("Log hash", "walHash"),
    badge("Cross-check", "walCheck"),
  ]),
  ofLedger("user_batches", "Settled accounts", [batch, ...earnings, rounded("Net", "netAmount")]),
];

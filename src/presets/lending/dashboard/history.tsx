import type { ComponentChildren } from "preact";
import { amount, count, dateTime, exact, sentenceCase, signed, UNKNOWN } from "../../../dashboard/format.ts";
import { setQuery, useRoute } from "../../../dashboard/route.ts";
import { Filter, Select } from "../../../dashboard/ui/controls.tsx";
import { Id } from "../../../dashboard/ui/copy.tsx";
import { Card, Fields } from "../../../dashboard/ui/layout.tsx";
import { PagedTable } from "../../../dashboard/ui/paged-table.tsx";
import { NeedsDatabase } from "../../../dashboard/ui/states.tsx";
import type { Column } from "../../../dashboard/ui/table.tsx";
import type { ActivityReport, LiquidationReport } from "../routes/activity.ts";
import { AccountLink, accountNumber, basisPoints, Lines, MarketLink, Owner, tokens, usd } from "./cells.tsx";

/** By the contracts' names for them. */
const KINDS: Record<string, string> = {
  Supply: "Supply",
  Borrow: "Borrow",
  Withdraw: "Withdrawal",
  Repay: "Repayment",
  LiqRepay: "Liquidation: debt repaid",
  LiqSeize: "Liquidation: collateral seized",
  LiqCredit: "Liquidation: collateral credited",
  Multiply: "Leveraged loan",
  ParamUpd: "Risk figures updated",
  SwDebtR: "Debt swap",
  SwColWd: "Collateral swap: withdrawn",
  RpColWd: "Repay with collateral: withdrawn",
  RpColR: "Repay with collateral: repaid",
  RpColNet: "Supply netted against debt",
  CloseWd: "Paid out on closing",
  Migrate: "Migration from Blend",
  FlashPos: "Flash position: borrowed",
  Open: "Account opened",
  Transfer: "Account transferred",
  Close: "Account closed",
  BadDebt: "Bad debt",
  WriteOff: "Position written off",
  MarketCreated: "Market created",
  RateChange: "Rate model changed",
  ValueCeiling: "Value ceiling reached",
  StrategyFee: "Strategy fee",
  FlashLoan: "Flash loan",
  FlashPosition: "Flash position",
  Delegate: "Delegation",
  InitialPayment: "Initial payment",
  BlendMigration: "Migration from Blend: summary",
  RevenueClaim: "Revenue claimed",
};

/** A write-off moves no tokens, so only its shares say how much it was. */
function describeAmount(row: ActivityReport): string {
  const shares = Number(row.sharesChange?.value ?? 0);
  if (row.amount) return tokens(row.amount, row);
  return shares === 0 ? UNKNOWN : `${signed(shares)} shares`;
}

/** The contracts' own fields, whose integers are not scaled. */
function describeDetail([name, value]: [string, unknown]): [string, ComponentChildren] {
  const text = String(value);
  if (name === "owner") return [name, <Owner key={name} of={text} />];
  if (/^[GC][A-Z2-7]{55}$/.test(text)) return [name, <Id key={name} of={text} />];
  if (name.endsWith("UsdWad")) return [name.replace("UsdWad", ""), amount(`${text}e-18`, "USD")];
  if (typeof value === "boolean") return [name, value ? "yes" : "no"];
  return typeof value === "string" && /^\d+$/.test(text) ? [`${name} unscaled`, exact(text)] : [name, text];
}

function Details({ detail, kind, side, sharesChange }: ActivityReport) {
  // The name alone does not tell which way these went.
  const isTwoWay = ["SwDebtR", "Migrate", "RpColNet", "WriteOff"].includes(kind) && side && sharesChange;
  const way = isTwoWay ? [[side, sharesChange.raw.startsWith("-") ? "down" : "up"] as const] : [];
  return <Fields of={[...way, ...Object.entries(detail ?? {}).map(describeDetail)]} />;
}

const WHEN: Column<ActivityReport | LiquidationReport> = {
  label: "Time",
  cell: ({ at, ledger }) => [dateTime(at), <div key="ledger" class="note">{`Ledger ${count(ledger)}`}</div>],
};

const TRANSACTION: Column<{ txHash: string }> = { label: "Transaction", cell: ({ txHash }) => <Id of={txHash} /> };

const ACTIVITY: Column<ActivityReport>[] = [
  WHEN,
  { label: "Kind", cell: ({ kind }) => KINDS[kind] ?? sentenceCase(kind) },
  { label: "Account", cell: ({ account }) => <AccountLink id={account} /> },
  { label: "Market", cell: ({ market, symbol }) => <MarketLink market={market} symbol={symbol} /> },
  { label: "Amount", cell: describeAmount, numeric: true },
  { label: "Details", cell: (row) => <Details {...row} />, wrap: true },
  TRANSACTION,
];

const seized = (label: string, part: "gross" | "net" | "fee"): Column<LiquidationReport> => ({
  label,
  cell: (row) => <Lines of={row.seized.map((one) => (one[part] ? tokens(one[part], one) : "unknown"))} />,
  numeric: true,
});

const LIQUIDATIONS: Column<LiquidationReport>[] = [
  WHEN,
  { label: "Account", cell: ({ account }) => <AccountLink id={account} /> },
  { label: "Liquidator", cell: ({ liquidator }) => <Id of={liquidator} /> },
  { label: "Credited to", cell: ({ receiver }) => (receiver ? <AccountLink id={receiver} /> : "Paid out") },
  {
    label: "Repaid",
    cell: ({ repaid, repaidUsd }) => [
      <Lines key="tokens" of={repaid.map((one) => tokens(one.amount, one))} />,
      <div key="usd" class="note">
        {usd(repaidUsd)}
      </div>,
    ],
    numeric: true,
  },
  { label: "Bonus", cell: ({ bonusBps }) => basisPoints(bonusBps), numeric: true },
  seized("Seized", "gross"),
  seized("Received", "net"),
  seized("Fee", "fee"),
  TRANSACTION,
];

/** Of one account or one market, or else of all, with filters. */
export function Activity({ account, market }: { account?: string; market?: string }) {
  const { query } = useRoute();
  const kind = query.get("kind") ?? "";
  return (
    <Card title="Activity" note="Newest first.">
      <NeedsDatabase>
        <div class="toolbar">
          <Select
            label="Kind"
            options={{ "": "Every kind", ...KINDS } as typeof KINDS}
            value={kind}
            onChange={(next) => setQuery({ kind: next })}
          />
          {!account && <Filter label="Account" name="account" />}
        </div>
        <PagedTable
          label="Activity"
          path="v1/lending/activity"
          query={{ account: account ?? accountNumber(query.get("account")), market, kind }}
          identify={({ id }) => id}
          columns={ACTIVITY}
          empty="No activity"
        />
      </NeedsDatabase>
    </Card>
  );
}

export function Liquidations({ account }: { account?: string }) {
  const { query } = useRoute();
  const note =
    "The fee is what was seized less what was received. When collateral is paid out, the events give only what was seized.";
  return (
    <Card title="Liquidations" note={note}>
      <NeedsDatabase>
        {!account && (
          <div class="toolbar">
            <Filter label="Account" name="account" />
            <Filter label="Liquidator" name="liquidator" />
          </div>
        )}
        <PagedTable
          label="Liquidations"
          path="v1/lending/liquidations"
          query={{ account: account ?? accountNumber(query.get("account")), liquidator: query.get("liquidator") }}
          identify={({ id }) => id}
          columns={LIQUIDATIONS}
          empty="No liquidations"
        />
      </NeedsDatabase>
    </Card>
  );
}

import { sentenceCase, UNKNOWN } from "../../../dashboard/format.ts";
import { href, setQuery, useRoute } from "../../../dashboard/route.ts";
import { Choice, Filter, submitting } from "../../../dashboard/ui/controls.tsx";
import { Card } from "../../../dashboard/ui/layout.tsx";
import { PagedTable } from "../../../dashboard/ui/paged-table.tsx";
import type { Column } from "../../../dashboard/ui/table.tsx";
import type { AccountReport } from "../routes/accounts.ts";
import { AccountLink, accountNumber, HealthFactor, Owner, usd } from "./cells.tsx";

const ACCOUNTS: Column<AccountReport>[] = [
  { label: "Account", cell: ({ id }) => <AccountLink id={id} /> },
  { label: "Owner", cell: ({ owner }) => <Owner of={owner} /> },
  { label: "Spoke", cell: ({ spoke }) => spoke ?? UNKNOWN, numeric: true },
  { label: "Mode", cell: ({ mode }) => (mode ? sentenceCase(mode) : UNKNOWN) },
  { label: "Collateral", cell: ({ collateralUsd }) => usd(collateralUsd), numeric: true },
  { label: "Debt", cell: ({ debtUsd }) => usd(debtUsd), numeric: true },
  { label: "Health factor", cell: (row) => <HealthFactor {...row} />, numeric: true },
];

/** Opens an account by its number. */
export function AccountBox() {
  const open = submitting(({ id }) => {
    location.hash = href(["lending", "accounts", accountNumber(id)]);
  });
  return (
    <form class="actions jump" onSubmit={open}>
      <input
        class="input"
        name="id"
        inputMode="numeric"
        aria-label="Account number"
        placeholder="Account number"
        pattern="\s*#?\s*[\d,]+\s*"
        required
      />
      <button type="submit" class="button">
        Go
      </button>
    </form>
  );
}

export function Accounts() {
  const { query } = useRoute();
  const status = query.get("status") === "closed" ? "closed" : "open";
  return (
    <Card title="Accounts" note="By number.">
      <div class="toolbar">
        <Choice
          label="Status"
          options={{ open: "Open", closed: "Closed" }}
          value={status}
          onChange={(next) => setQuery({ status: next })}
        />
        <Filter label="Owner" name="owner" />
        <AccountBox />
      </div>
      <PagedTable
        label="Accounts"
        path="v1/lending/accounts"
        query={{ owner: query.get("owner"), status }}
        identify={({ id }) => id}
        columns={ACCOUNTS}
        empty="No account"
      />
    </Card>
  );
}

import { useData } from "../../../dashboard/data/use-data.ts";
import { count, duration } from "../../../dashboard/format.ts";
import { setQuery, useRoute } from "../../../dashboard/route.ts";
import { Choice } from "../../../dashboard/ui/controls.tsx";
import { Badge, Card, Notice, Tile, Tiles } from "../../../dashboard/ui/layout.tsx";
import { PagedTable } from "../../../dashboard/ui/paged-table.tsx";
import { Loaded } from "../../../dashboard/ui/states.tsx";
import type { Column } from "../../../dashboard/ui/table.tsx";
import type { CandidateReport, CandidatesReport } from "../routes/candidates.ts";
import { AccountBox } from "./accounts.tsx";
import { AccountLink, describeObstacles, HealthFactor, Lines, usd } from "./cells.tsx";

const STATUSES = { all: "All", liquidatable: "Liquidatable", unknown: "Unknown", healthy: "Healthy" };

const TONES = { liquidatable: "bad", unknown: "warn", healthy: "good" } as const;

function describeConfirmation({ result, ledger }: CandidateReport["confirmation"]): string {
  if (result === "unconfirmed") return "Unconfirmed";
  return `${result === "confirmed" ? "Confirmed" : "Refuted"} at ${count(ledger)}`;
}

const COLUMNS: Column<CandidateReport>[] = [
  { label: "Account", cell: ({ id }) => <AccountLink id={id} /> },
  { label: "Status", cell: ({ status }) => <Badge tone={TONES[status]}>{STATUSES[status]}</Badge> },
  { label: "Health factor", cell: (row) => <HealthFactor {...row} />, numeric: true },
  { label: "Collateral", cell: ({ collateralUsd }) => usd(collateralUsd), numeric: true },
  { label: "Debt", cell: ({ debtUsd }) => usd(debtUsd), numeric: true },
  { label: "Liquidatable on chain", cell: ({ confirmation }) => describeConfirmation(confirmation) },
  { label: "Oldest price", cell: ({ priceAgeSeconds }) => duration(priceAgeSeconds), numeric: true },
  {
    label: "Obstacles",
    cell: (row) => (row.obstacles.length > 0 ? <Lines of={describeObstacles(row)} /> : "None known"),
    wrap: true,
  },
];

export function Candidates() {
  const chosen = useRoute().query.get("status") ?? "all";
  const status = (Object.hasOwn(STATUSES, chosen) ? chosen : "all") as keyof typeof STATUSES;
  const summary = useData<CandidatesReport>("v1/lending/candidates?allowStale=true&limit=1");
  return (
    <Loaded data={summary}>
      {({ counts, rankedLedger, freshness }) => (
        <>
          {freshness.stale && (
            <Notice tone="bad" title="This list is out of date.">
              An account can be liquidatable and not be on it. Watch the chain directly.
            </Notice>
          )}
          <Tiles>
            <Tile
              label="Liquidatable"
              value={count(counts?.liquidatable)}
              tone={counts?.liquidatable ? "bad" : undefined}
              note="Health factor below 1"
            />
            <Tile
              label="Unknown"
              value={count(counts?.unknown)}
              tone={counts?.unknown ? "warn" : undefined}
              note="A price is not usable"
            />
            <Tile label="Healthy" value={count(counts?.healthy)} note="Of the accounts with debt" />
            <Tile label="Ranked at ledger" value={count(rankedLedger)} />
          </Tiles>
          <Card
            title="Borrowers"
            note="Worst first. Confirm with is_liquidatable before you submit: only the chain decides."
          >
            <div class="toolbar">
              <Choice
                label="Status"
                options={STATUSES}
                value={status}
                onChange={(next) => setQuery({ status: next })}
              />
              <AccountBox />
            </div>
            <PagedTable
              label="Borrowers"
              path="v1/lending/candidates"
              query={{ allowStale: "true", status: status === "all" ? null : status }}
              identify={({ id }) => id}
              columns={COLUMNS}
              empty={counts ? "No such account" : "No account has been ranked yet"}
            />
          </Card>
        </>
      )}
    </Loaded>
  );
}

// What a source has found out about its own data.
import { difference } from "es-toolkit";
import type { SourceStatus } from "../../data/sources.ts";
import { count, dateTime, plural } from "../../format.ts";
import { Table } from "../../ui/table.tsx";

const MAX_FINDINGS = 10;

interface ComparisonProps {
  /** Such as `Last audit`. */
  name: string;
  result: NonNullable<SourceStatus["audit"]> & { block?: number };
  /** Mismatches that are listed elsewhere. */
  told?: readonly string[];
}

function Comparison({ name, result: { at, block, checked, mismatches, unchecked }, told = [] }: ComparisonProps) {
  const findings = [...difference(mismatches, told), ...unchecked.map((reason) => `Not checked: ${reason}`)];
  return (
    <div>
      <p class="note">
        {name}, {dateTime(at)}:{" "}
        {block === undefined
          ? `${count(checked)} compared with the network`
          : `${plural(checked, "row")} compared with the contracts at block ${count(block)}`}
        ,{" "}
        <strong class="toned" data-tone={mismatches.length > 0 ? "bad" : checked > 0 ? "good" : "neutral"}>
          {plural(mismatches.length, "mismatch", "mismatches")}
        </strong>
        .
      </p>
      <ul class="findings">
        {findings.slice(0, MAX_FINDINGS).map((finding) => (
          <li key={finding}>{finding}</li>
        ))}
        {findings.length > MAX_FINDINGS && <li>and {count(findings.length - MAX_FINDINGS)} more</li>}
      </ul>
    </div>
  );
}

function Reorgs({ id, reorgs }: SourceStatus) {
  if (reorgs.length === 0) return <p class="note">No reorg has been seen.</p>;
  return (
    <details>
      <summary>
        {plural(reorgs.length, "recent reorg")}, the latest on {dateTime(reorgs[0]?.at)}
      </summary>
      <Table
        label={`Reorgs of ${id}`}
        rows={reorgs}
        columns={[
          { label: "When", cell: ({ at }) => dateTime(at) },
          { label: "Went back from", numeric: true, cell: ({ from }) => count(from) },
          { label: "To", numeric: true, cell: ({ to }) => count(to) },
          { label: "Taken back", numeric: true, cell: ({ from, to }) => count(from - to) },
        ]}
      />
    </details>
  );
}

function Undecoded({ id, undecoded = [] }: SourceStatus) {
  if (undecoded.length === 0) return <p class="note">No log has failed to decode.</p>;
  return (
    <div>
      <p class="note">
        <strong class="toned" data-tone="warn">
          Undecodable logs.
        </strong>{" "}
        They do not fit the ABI, so they are stored but reach no table.
      </p>
      <Table
        label={`Undecodable logs of ${id}`}
        rows={undecoded}
        limit={MAX_FINDINGS}
        columns={[
          { label: "Event", cell: ({ event }) => event },
          { label: "Logs", numeric: true, cell: (row) => count(row.count) },
          { label: "Latest", wrap: true, cell: ({ latest }) => latest ?? "Not shown of a private source" },
        ]}
      />
    </div>
  );
}

export function Findings({ source }: { source: SourceStatus }) {
  const { audit, reconciliation, finalized, reorgs, undecoded } = source;
  return (
    <div class="checks">
      {(finalized !== null || reorgs.length > 0) && <Reorgs {...source} />}
      {undecoded && <Undecoded {...source} />}
      {reconciliation && <Comparison name="Last reconciliation" result={reconciliation} />}
      {audit ? (
        <Comparison name="Last audit" result={audit} told={reconciliation?.mismatches} />
      ) : (
        <p class="note">Stored data has not been audited yet.</p>
      )}
    </div>
  );
}

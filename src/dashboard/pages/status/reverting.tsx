import type { CoverageFile } from "../../../exports/files/catalogue.ts";
import type { FailuresFile } from "../../../exports/files/failures-file.ts";
import { useSite } from "../../data/site.ts";
import { type Get, useLoad } from "../../data/use-data.ts";
import { count, dateTime, toSeconds } from "../../format.ts";
import { href } from "../../route.ts";
import { Badge, Card } from "../../ui/layout.tsx";
import { Loaded } from "../../ui/states.tsx";
import { Table } from "../../ui/table.tsx";

/** A spell goes on if it holds the newest stored point. The tidemark can lie far behind that. */
async function loadRows(get: Get, sources: readonly string[]) {
  const [published, ...files] = await Promise.all([
    get<CoverageFile>("data/coverage.json"),
    ...sources.map((id) => get<FailuresFile>(`data/failures.${id}.json`)),
  ]);
  const rows = files.flatMap(({ source, series }) => {
    const newest = published.sources.find(({ id }) => id === source)?.coverage.stored.at(-1)?.to ?? 0;
    return series.map((one) => {
      const [since, until] = one.ranges.at(-1) ?? [0, 0];
      return { ...one, since, ongoing: until > toSeconds(newest) };
    });
  });
  return rows.sort((a, b) => Number(b.ongoing) - Number(a.ongoing) || b.points - a.points);
}

export function RevertingSeries() {
  const { catalogue, stamp } = useSite();
  const grids = catalogue.sources.flatMap(({ id, kind }) => (stamp && kind === "grid" ? id : []));
  const data = useLoad(grids.length > 0 ? `data/failures/${grids}` : null, (get) => loadRows(get, grids), {
    aside: true,
  });
  if (grids.length === 0) return null;
  return (
    <Card
      title="Reverting series"
      note={`Calls that the chain answered with no value, as of ${dateTime(stamp?.generatedAt)}. They are stored as such, never as zero.`}
    >
      <Loaded data={data}>
        {(rows) => (
          <Table
            label="Reverting series"
            empty="Every call has given a value"
            rows={rows}
            limit={10}
            columns={[
              { label: "Series", cell: ({ id }) => <a href={href(["explorer"], { s: id })}>{id}</a> },
              {
                label: "Now",
                cell: ({ ongoing }) => (
                  <Badge tone={ongoing ? "bad" : "neutral"}>{ongoing ? "No value" : "Recovered"}</Badge>
                ),
              },
              { label: "Latest spell began", cell: ({ since }) => dateTime(since) },
              {
                label: "Outcome",
                wrap: true,
                cell: ({ status, reason }) => (reason ? `${status}: ${reason}` : status),
              },
              { label: "Spells", numeric: true, cell: ({ ranges }) => count(ranges.length) },
              { label: "Points", numeric: true, cell: ({ points }) => count(points) },
            ]}
          />
        )}
      </Loaded>
    </Card>
  );
}

import type { FailuresFile } from "../../../exports/files/failures-file.ts";
import type { Stamp } from "../../data/age.ts";
import { useSite } from "../../data/site.ts";
import { useLoad } from "../../data/use-data.ts";
import { count, dateTime, toSeconds } from "../../format.ts";
import { href } from "../../route.ts";
import { Badge, Card } from "../../ui/layout.tsx";
import { Loaded } from "../../ui/states.tsx";
import { Table } from "../../ui/table.tsx";

function rowsOf({ series, freshness }: FailuresFile & Stamp) {
  return series.map((one) => {
    const [since, until] = one.ranges.at(-1) ?? [0, 0];
    return { ...one, since, until, ongoing: freshness.through !== null && until > toSeconds(freshness.through) };
  });
}

export function RevertingSeries() {
  const { catalogue, stamp } = useSite();
  const grids = catalogue.sources.filter(({ kind }) => kind === "grid");
  const paths = stamp ? grids.map(({ id }) => `data/failures.${id}.json`) : [];
  const data = useLoad(paths.join() || null, (get) => Promise.all(paths.map(get<FailuresFile & Stamp>)));
  if (paths.length === 0) return null;
  return (
    <Card
      title="Reverting series"
      note="Calls that the chain answered with no value. They are stored as such, never as zero."
    >
      <Loaded data={data}>
        {(files) => (
          <Table
            label="Reverting series"
            empty="Every call has given a value"
            rows={files.flatMap(rowsOf).sort((a, b) => Number(b.ongoing) - Number(a.ongoing) || b.points - a.points)}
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

import type { StatusReport } from "../../../server/routes/status.ts";
import { amount, dateTime, toSeconds } from "../../format.ts";
import { Badge, Card } from "../../ui/layout.tsx";
import { Table } from "../../ui/table.tsx";

function Steps({ steps }: Pick<StatusReport["runs"][number], "steps">) {
  return (
    <>
      {steps.map(({ name, ok }) => (
        <Badge key={name} tone={ok ? "neutral" : "bad"}>
          {name}
        </Badge>
      ))}
      {steps.map(({ name, error }) => error && <p key={name} class="note">{`${name}: ${error}`}</p>)}
    </>
  );
}

export function Runs({ runs }: Pick<StatusReport, "runs">) {
  return (
    <Card title="Last runs" note="Each cycle indexes what is due, publishes the files and checks freshness.">
      <Table
        label="Last runs"
        empty="No cycle has finished yet"
        rows={runs}
        limit={8}
        columns={[
          { label: "Run", cell: ({ number }) => number },
          {
            label: "Result",
            cell: ({ ok }) => <Badge tone={ok ? "good" : "bad"}>{ok ? "Succeeded" : "Failed"}</Badge>,
          },
          { label: "Started", cell: ({ startedAt }) => dateTime(startedAt) },
          { label: "By", cell: ({ trigger }) => trigger },
          { label: "Steps", wrap: true, cell: ({ steps }) => <Steps steps={steps} /> },
          {
            label: "Took",
            numeric: true,
            cell: (run) => amount(toSeconds(run.endedAt) - toSeconds(run.startedAt), "s"),
          },
        ]}
      />
    </Card>
  );
}

export function Commands({ commands }: Pick<StatusReport, "commands">) {
  if (commands.length === 0) return null;
  return (
    <Card title="Operators' commands">
      <Table
        label="Operators' commands"
        rows={commands}
        limit={8}
        columns={[
          { label: "When", cell: ({ at }) => dateTime(at) },
          { label: "Source", cell: ({ source }) => source },
          { label: "Command", cell: ({ command }) => <code>{command.name}</code> },
          {
            label: "Details",
            wrap: true,
            cell: ({ command: { name, ...details } }) =>
              Object.entries(details)
                .map(([field, value]) => `${field}: ${[value].flat().join(" to ")}`)
                .join("; "),
          },
        ]}
      />
    </Card>
  );
}

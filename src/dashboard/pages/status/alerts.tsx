import { useSite } from "../../data/site.ts";
import { dateTime, plural, precise } from "../../format.ts";
import { href } from "../../route.ts";
import { type Alert, AlertState, describeRule, useAlerts } from "../../ui/alerts.tsx";
import { Card } from "../../ui/layout.tsx";
import { Loaded } from "../../ui/states.tsx";
import { Table } from "../../ui/table.tsx";

const describeTrouble = ({ reason, undelivered, deliveryError }: Alert): string =>
  [reason, undelivered > 0 && `${plural(undelivered, "message")} not delivered.`, deliveryError]
    .filter(Boolean)
    .join(" ");

export function Alerts() {
  const { series } = useSite().catalogue;
  const data = useAlerts();
  if (!data.error && !data.value?.alerts.length) return null;
  const unitOf = (alert: Alert) => series.find(({ id }) => id === alert.series)?.unit;
  return (
    <Card title="Alerts">
      <Loaded data={data}>
        {({ alerts }) => (
          <Table
            label="Alerts"
            rows={alerts}
            columns={[
              { label: "Alert", cell: ({ id }) => id },
              { label: "State", cell: (alert) => <AlertState {...alert} /> },
              { label: "Since", cell: ({ since }) => dateTime(since) },
              { label: "Series", cell: ({ series }) => <a href={href(["explorer"], { s: series })}>{series}</a> },
              { label: "Value", numeric: true, cell: (alert) => precise(alert.value, unitOf(alert)) },
              {
                label: "Fires when",
                wrap: true,
                cell: (alert) => [
                  describeRule(alert, unitOf(alert)),
                  <p key="trouble" class="note">
                    {describeTrouble(alert)}
                  </p>,
                ],
              },
            ]}
          />
        )}
      </Loaded>
    </Card>
  );
}

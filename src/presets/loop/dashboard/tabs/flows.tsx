import { maxBy } from "es-toolkit";
import { Chart } from "../../../../dashboard/chart/chart.tsx";
import type { Trace } from "../../../../dashboard/chart/spec.ts";
import { amount, signed, toSeconds } from "../../../../dashboard/format.ts";
import { Columns, Tile, Tiles } from "../../../../dashboard/ui/layout.tsx";
import { sum } from "../../metrics.ts";
import { runningTotal } from "../../trends.ts";
import { dayAxis, weekAxis, weekOf } from "../axis.ts";
import type { TabProps } from "../market-range.ts";

/** Bars above and below zero, each with a name and a colour of its own. */
function bySign(values: Trace["values"], gain: string, loss: string): Trace[] {
  const only = (keep: (value: number) => boolean) =>
    values.map((value) => (value == null || keep(value) ? value : undefined));
  return [
    { label: gain, shape: "bars", values: only((value) => value >= 0) },
    { label: loss, shape: "bars", values: only((value) => value < 0) },
  ];
}

export function FlowsTab({ flows, weeks: weekly, unit, phrase, flowPhrase }: TabProps) {
  function describeWeek(monday: number): string {
    const days = weekly.find(({ day }) => toSeconds(day) === monday)?.days ?? 0;
    return days < 7 ? `${weekOf(monday)}, ${days} of its 7 days` : weekOf(monday);
  }
  const [days, weeks] = [dayAxis(flows), weekAxis(weekly)];
  const biggest = (label: string, sign: number) => {
    const size = ({ net_flow }: (typeof weekly)[number]) => sign * (net_flow ?? 0);
    const week = maxBy(
      weekly.filter((row) => size(row) > 0),
      size,
    );
    return (
      <Tile
        label={label}
        value={signed(week?.net_flow ?? null)}
        unit={unit}
        note={week ? describeWeek(toSeconds(week.day)) : `None ${phrase}`}
      />
    );
  };
  return (
    <>
      <Tiles>
        <Tile
          label="Net deposits, book value"
          value={signed(sum(flows.map((row) => row.net_flow)))}
          unit={unit}
          note={`In less out, ${flowPhrase}`}
        />
        <Tile
          label="Interest, book value"
          value={amount(sum(flows.map((row) => row.interest)))}
          unit={unit}
          note={`Accrued less paid, ${flowPhrase}`}
        />
        {biggest("Biggest week in", 1)}
        {biggest("Biggest week out", -1)}
      </Tiles>
      <Columns>
        <Chart
          title="Net deposits by week"
          note="At book value. Interest that is paid becomes new shares, so it counts here."
          x={weeks.x}
          describeX={describeWeek}
          unit={unit}
          traces={bySign(weeks.of(weekly, "net_flow"), "Deposited", "Withdrawn")}
        />
        <Chart
          title="Net borrowing by week"
          note="The change in principal lent out."
          x={weeks.x}
          describeX={describeWeek}
          unit={unit}
          traces={bySign(weeks.of(weekly, "borrow_change"), "Borrowed", "Repaid")}
        />
      </Columns>
      <Chart
        title="Deposits against interest"
        note="Both at book value, summed over the range. Together they make the change in TVL."
        x={days.x}
        unit={unit}
        height={260}
        traces={[
          { label: "Net deposits", values: runningTotal(days.of(flows, "net_flow")), shape: "area" },
          { label: "Interest", values: runningTotal(days.of(flows, "interest")) },
        ]}
      />
    </>
  );
}

import { chunk, sortBy } from "es-toolkit";
import { Chart } from "../../../../dashboard/chart/chart.tsx";
import type { Trace } from "../../../../dashboard/chart/spec.ts";
import { count, date, percent, plural } from "../../../../dashboard/format.ts";
import { Tile, Tiles } from "../../../../dashboard/ui/layout.tsx";
import { HOT_UTILIZATION, LOW_UTILIZATION, rateModel } from "../../trends.ts";
import type { TabProps } from "../market-range.ts";

const AGE_COLORS = ["faint", "series-1", "series-2"];

const whole = (fraction: number) => percent(fraction, 0);

/** The days in three spans of age, and the median curve, on one ascending axis. */
function scatterOf({ days, curve }: ReturnType<typeof rateModel>) {
  const ages = chunk(days, Math.ceil(days.length / AGE_COLORS.length) || 1);
  const points = sortBy(
    [...ages, curve].flatMap((rows, trace) =>
      rows.map(({ utilization, borrow_apr }) => ({ utilization, borrow_apr, trace })),
    ),
    ["utilization"],
  );
  const valuesOf = (trace: number) => points.map((point) => (point.trace === trace ? point.borrow_apr : undefined));
  const dots = ages.map(
    (rows, index): Trace => ({
      label: `${date(rows[0]?.day)} to ${date(rows.at(-1)?.day)}`,
      values: valuesOf(index),
      shape: "dots",
      color: AGE_COLORS[index],
    }),
  );
  return {
    x: points.map(({ utilization }) => utilization),
    traces: [...dots, { label: "Median", values: valuesOf(ages.length), color: "text" }],
  };
}

export function RatesTab({ daily }: TabProps) {
  const model = rateModel(daily);
  const histogram = model.days.length > 0 ? model.histogram : [];
  const common = {
    xAxis: { label: "Utilization, by book value", format: whole },
    range: [0, 1] as const,
    empty: "The pool was empty throughout",
  };
  return (
    <>
      <Tiles>
        <Tile
          label="Median utilization"
          value={percent(model.medianUtilization, 1)}
          note={`By book value, over ${plural(model.days.length, "day")}`}
        />
        <Tile
          label="Hot days"
          value={percent(model.hotShare, 1)}
          note={`Utilization of ${whole(HOT_UTILIZATION)} or more`}
        />
        <Tile
          label="Borrow APR on low days"
          value={percent(model.lowRate)}
          note={`Median, under ${whole(LOW_UTILIZATION)} utilization`}
        />
        <Tile label="Borrow APR on hot days" value={percent(model.hotRate)} note="Median" />
      </Tiles>
      <Chart
        {...common}
        {...scatterOf(model)}
        title="Borrow APR against utilization"
        note="A dot for each day. The pool sets its rate by book utilization, and a change of model shows as a second curve."
        describeX={(utilization) => `${percent(utilization, 1)} utilization`}
        unit="%"
        height={340}
      />
      <Chart
        {...common}
        title="Days by utilization"
        x={histogram.map(({ utilization }) => utilization)}
        describeX={(middle) => `${whole(middle - 0.05)} to ${whole(middle + 0.05)}`}
        format={count}
        traces={[{ label: "Days", shape: "bars", values: histogram.map(({ days }) => days) }]}
      />
    </>
  );
}

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Card } from "../ui/layout.tsx";
import { Empty } from "../ui/states.tsx";
import { type Column, Table } from "../ui/table.tsx";
import { Plot, Swatch } from "./plot.tsx";
import { type ChartSpec, colorOf, describeValue, xFormatOf } from "./spec.ts";

export interface ChartProps extends ChartSpec {
  title: string;
  note?: ComponentChildren;
  actions?: ComponentChildren;
  empty?: string;
  /** Goes under the drawing. */
  children?: ComponentChildren;
}

export function TableToggle({ of, on, onChange }: { of: string; on: boolean; onChange(on: boolean): void }) {
  return (
    <button
      type="button"
      class="button quiet"
      aria-label={`Table of ${of}`}
      aria-pressed={on}
      onClick={() => onChange(!on)}
    >
      Table
    </button>
  );
}

function ChartTable({ label, spec }: { label: string; spec: ChartSpec }) {
  const { x, xAxis, traces, height = 220 } = spec;
  const formatX = xFormatOf(spec);
  const columns: Column<number>[] = [
    { label: xAxis?.label ?? "Time", cell: (index) => formatX(x[index] as number) },
    ...traces.map((trace) => ({
      label: trace.label,
      numeric: true,
      cell: (index: number) => describeValue(spec, trace, index),
    })),
  ];
  const rows = [...x.keys()];
  return (
    <div class="chart-table" style={{ height: `${height + 32}px` }}>
      <Table keepRows label={label} columns={columns} rows={xAxis ? rows : rows.reverse()} />
    </div>
  );
}

function Legend({ traces, unit, levels = [] }: ChartSpec) {
  return (
    <ul class="legend">
      {traces.map((trace, index) => (
        <li key={trace.label}>
          <Swatch color={colorOf(trace, index)} shape={trace.shape ?? "line"} /> {trace.label}
          {trace.right && " (right axis)"}
        </li>
      ))}
      {levels.map(({ label, color }) => (
        <li key={label}>
          <Swatch color={color} shape="dashed" /> {label}
        </li>
      ))}
      {unit && unit !== "%" && <li class="unit">in {unit}</li>}
    </ul>
  );
}

/** A card with a chart, which the reader can turn into a table. */
export function Chart({ title, note, actions, empty = "No data in this range", children, ...spec }: ChartProps) {
  const [asTable, setAsTable] = useState(false);
  const hasData = spec.traces.some(({ values }) => values.some((value) => typeof value === "number"));
  const toggle = hasData && <TableToggle of={title} on={asTable} onChange={setAsTable} />;
  return (
    <Card title={title} note={note} actions={[actions, toggle]}>
      {!hasData && <Empty title={empty} />}
      {hasData && asTable && <ChartTable label={title} spec={spec} />}
      {hasData && !asTable && (
        <div class="chart">
          <Legend {...spec} />
          <Plot label={title} spec={spec} />
        </div>
      )}
      {children}
    </Card>
  );
}

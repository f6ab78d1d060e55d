const [WIDTH, HEIGHT] = [100, 32];

/** The shape of a history, from zero up. It only decorates figures that are given beside it. */
export function Sparkline({ values, color }: { values: readonly (number | null)[]; color: string }) {
  const top = Math.max(...values.map((value) => value ?? 0)) || 1;
  const runs: [x: number, y: number][][] = [[]];
  for (const [index, value] of values.entries()) {
    if (value === null) runs.push([]);
    else runs.at(-1)?.push([(index / Math.max(1, values.length - 1)) * WIDTH, 1 + (1 - value / top) * (HEIGHT - 2)]);
  }
  const drawn = runs.filter((run) => run.length > 0);
  const lines = drawn.map((run) => `M${run.join("L")}`);
  const areas = drawn.map((run, index) => `${lines[index]}V${HEIGHT}H${run[0]?.[0]}Z`);
  return (
    <svg
      class="sparkline"
      viewBox={`0 0 ${WIDTH} ${HEIGHT}`}
      preserveAspectRatio="none"
      aria-hidden="true"
      style={{ color: `var(--${color})` }}
    >
      <path class="area" d={areas.join("")} />
      <path class="line" d={lines.join("")} />
    </svg>
  );
}

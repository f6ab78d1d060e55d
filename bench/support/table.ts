import type { Row } from "./benchmark.ts";

/** Three significant digits, or all those before the point. */
const figure = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 3,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
}).format;

const amount = (value: number, unit: string): string =>
  `${figure(value)}${/^[%×]/.test(unit) ? "" : " "}${unit}`.trim();

export function formatRow({ what, value, unit, atLeast, atMost }: Row): string {
  const bounds = [atLeast !== undefined && `≥ ${figure(atLeast)}`, atMost !== undefined && `≤ ${figure(atMost)}`];
  const target = bounds.filter(Boolean).join(", ");
  const met = value >= (atLeast ?? -Infinity) && value <= (atMost ?? Infinity);
  return `| ${what} | ${amount(value, unit)} | ${target} | ${target && (met ? "yes" : "**no**")} |`;
}

export const formatTable = (rows: readonly Row[]): string =>
  ["| What | Measured | Target | Met |", "|---|--:|--:|---|", ...rows.map(formatRow)].join("\n");

import { mapValues, maxBy, sumBy } from "es-toolkit";
import { allVaults, byWeek, type VaultDay, type VaultDays } from "./days.ts";
import { backingOf, sum } from "./metrics.ts";

/** The vaults that owe something in their latest rows, most debt first. */
export function indebted(vaults: VaultDays) {
  return allVaults(mapValues(vaults, (rows) => rows.slice(-1)))
    .flatMap((row) => (row.total_debt !== null && row.total_debt > 0 ? { ...row, total_debt: row.total_debt } : []))
    .sort((a, b) => b.total_debt - a.total_debt);
}

/** The vaults whose latest rows lack their debt. They may owe anything. */
export const withUnknownDebt = (vaults: VaultDays): string[] =>
  Object.keys(vaults).filter((vault) => vaults[vault]?.at(-1)?.total_debt === null);

/** What a fall in all collateral prices by the fraction `shock` would do, taking each vault as one position. */
export function stressTest(debtors: ReturnType<typeof indebted>, shock: number) {
  const tested = debtors.flatMap((row) => {
    const [backing, ratio] = [backingOf(row), row.liquidation_ratio ?? 0];
    if (backing === null || ratio <= 0) return [];
    const collateral = backing * (1 - shock);
    const debt = row.total_debt;
    return { ...row, collateral, liquidatable: collateral < debt * ratio, uncovered: Math.max(0, debt - collateral) };
  });
  return {
    tested,
    leftOut: debtors.filter(({ vault }) => !tested.some((row) => row.vault === vault)),
    debt: sumBy(tested, (row) => row.total_debt),
    debtAtRisk: sumBy(tested, (row) => (row.liquidatable ? row.total_debt : 0)),
    uncovered: sumBy(tested, (row) => row.uncovered),
  };
}

/** Each vault that has ever ended a day owing more than its collateral was worth. */
export function underCollateralised(vaults: VaultDays) {
  return Object.entries(vaults).flatMap(([vault, rows]) => {
    const days = rows.filter((row) => row.under_collateralised);
    const [first, worst] = [days[0], maxBy(days, (row) => row.total_debt ?? 0)];
    if (!first || !worst) return [];
    return { vault, firstDay: first.day, days: days.length, worst, latest: rows.at(-1) as VaultDay };
  });
}

const MAX_BORROWERS = 5;

/** Each week's closing debt by vault, the largest borrowers first. Beyond five, all but four are summed as `null`. */
export function weeklyDebt(vaults: VaultDays, weeks: readonly string[]) {
  const borrowers = Object.entries(vaults)
    .map(([vault, rows]) => {
      const own = byWeek(rows);
      return { vault: vault as string | null, debts: weeks.map((week) => own.get(week)?.at(-1)?.total_debt ?? null) };
    })
    .filter(({ debts }) => (sum(debts) ?? 0) > 0)
    .sort((a, b) => (sum(b.debts) ?? 0) - (sum(a.debts) ?? 0));
  if (borrowers.length <= MAX_BORROWERS) return borrowers;
  const others = borrowers.splice(MAX_BORROWERS - 1);
  return [
    ...borrowers,
    { vault: null, debts: weeks.map((_, week) => sum(others.map(({ debts }) => debts[week] ?? null))) },
  ];
}

import { mapValues } from "es-toolkit";
import { DAY, date, plural, toSeconds } from "../../../dashboard/format.ts";
import type { MarketFile } from "../analytics.ts";
import { addDays, type Dated, mondayOf } from "../days.ts";
import type { MarketSummary } from "../overview.ts";
import { meaningfulYields, weeklyFlows } from "../trends.ts";

export const RANGES = { "30d": "30D", "90d": "90D", "365d": "1Y", all: "All" };

export type RangeName = keyof typeof RANGES;

const PHRASES: Record<RangeName, string> = {
  "30d": "in 30 days",
  "90d": "in 90 days",
  "365d": "in a year",
  all: "since the start",
};

/** What a market's tabs are given: its rows from so many days before the last one, and the whole file beside them. */
export function marketWithin(market: MarketSummary, file: MarketFile, range: RangeName) {
  const latest = file.daily.at(-1);
  if (!latest) return null;
  const first = range === "all" ? "" : addDays(latest.day, -Number.parseInt(range, 10));
  const within = <Row extends Dated>(rows: Row[]) => rows.filter(({ day }) => day >= first);
  const { analytics } = file;
  const daily = within(file.daily);
  // The first day's flow happened before that day's row, where the range begins.
  const flows = analytics.flows.filter(({ day }) => day > first);

  const phrase = PHRASES[range];
  const opened = (file.daily[0] ?? latest).day;
  const firstShown = (daily[0] ?? latest).day;
  const days = (toSeconds(latest.day) - Math.max(toSeconds(opened), toSeconds(first || opened))) / DAY;
  const unknownDays = days - flows.filter(({ net_flow }) => net_flow !== null).length;
  return {
    market,
    file,
    latest,
    range,
    phrase,
    /** For a sum of `flows`. */
    flowPhrase: unknownDays > 0 ? `${phrase}, without ${plural(unknownDays, "unknown day")}` : phrase,
    /** For a change since the first of `daily`. */
    changePhrase: firstShown === first ? phrase : `since ${date(firstShown)}`,
    unit: market.underlying.symbol,
    daily,
    vaults: mapValues(file.vaults, within),
    yields: within(meaningfulYields(file.daily, analytics.yield)),
    flows,
    // A week that the range begins in is taken whole.
    weeks: weeklyFlows(analytics.flows).filter(({ day }) => !first || day >= mondayOf(addDays(first, 1))),
    concentration: within(analytics.concentration),
    oracleEvents: within(analytics.oracleEvents),
  };
}

export type TabProps = NonNullable<ReturnType<typeof marketWithin>>;

export const vaultName = ({ vaults }: MarketSummary, id: string): string =>
  vaults.find((vault) => vault.id === id)?.name ?? id;

import { memoize, sumBy } from "es-toolkit";
import { z } from "zod";
import { ConfigError } from "../../core/errors.ts";
import { suggest } from "../../core/nearest.ts";
import { parseConfig } from "../../core/parse-config.ts";
import { isVariableName } from "../../core/settings.ts";
import { ceilTo, type Duration, delay, duration, formatDuration } from "../../core/time.ts";
import { seriesId } from "../../sync/grid/series.ts";
import { type ConfigWithSeries, type SeriesCatalogue, seriesCatalogue } from "../../sync/series/catalogue.ts";
import type { AnySeries } from "../../sync/series/model.ts";

/** Give one of `above`, `below` and `change`. Thresholds are in whole units, as a point's `value` is. */
export interface AlertConfig {
  id: string;
  /** The id of a series of any kind. */
  series: string;
  above?: number;
  below?: number;
  /** A rise or a fall by this share, such as `0.1` for 10%. It needs `within`. */
  change?: number;
  /** How far back `change` looks. */
  within?: Duration;
  /** How long the condition must hold before the alert fires. */
  for?: Duration;
  /** The name of the variable that holds the webhook's URL, such as `"ALERT_URL"`. Never the URL itself. */
  webhookVar: string;
}

export interface ConfigWithAlerts extends ConfigWithSeries {
  alerts?: readonly AlertConfig[];
}

const threshold = z.number("expected a number in whole units, such as 1_000_000").nullable().default(null);
const SHARE_HINT = "expected a share above zero, such as 0.1 for 10% in either direction";

const ruleSchema = z.strictObject({
  id: seriesId,
  series: z.string("expected a series' id"),
  above: threshold,
  below: threshold,
  change: z.number(SHARE_HINT).positive(SHARE_HINT).nullable().default(null),
  within: duration.nullable().default(null),
  for: delay.nullable().default(null),
  // Checked in `ruleProblems`, since the schema's refusal would quote a URL that was given in place of a name.
  webhookVar: z.custom<string>().default(""),
});

/** Durations are in seconds. */
export type Rule = z.output<typeof ruleSchema>;

export interface Alert {
  rule: Rule;
  series: AnySeries;
}

const MAX_ALERTS = 200;

/** The points that all alerts together look back on. They are read again with each new point. */
const MAX_POINTS = 50_000;

export const conditionsOf = (rule: Rule) => (["above", "below", "change"] as const).filter((key) => rule[key] !== null);

/** How far before a point its verdict depends on others. */
export const lookBack = ({ rule, series }: Alert): number =>
  ceilTo(rule.for ?? 0, series.interval) + (rule.within ?? 0);

function* ruleProblems(rule: Rule, catalogue: SeriesCatalogue): Generator<string> {
  const series = catalogue.get(rule.series);
  if (!series) yield `there is no series ${rule.series}. ${suggest(rule.series, [...catalogue.keys()])}`;
  if (conditionsOf(rule).length !== 1) yield "give one of above, below and change. A band takes two alerts";
  if ((rule.change === null) !== (rule.within === null)) {
    yield 'change and within go together, as in { change: 0.1, within: "1h" }';
  }
  if (series && rule.within !== null && rule.within < series.interval) {
    yield `within must be at least ${formatDuration(series.interval)}, the time between the points of ${series.id}`;
  }
  if (!isVariableName(rule.webhookVar)) {
    yield 'webhookVar is not a variable\'s name: use one such as "ALERT_URL", and put the URL in .env';
  }
}

/** Links each alert to its series, or throws a `ConfigError` that lists what is wrong. */
export function resolveAlerts(given: unknown, catalogue: SeriesCatalogue): Alert[] {
  // Without this, a refusal could quote a whole alert, and with it a URL that was given in place of a name.
  if (!Array.isArray(given)) throw new ConfigError("alerts is not a list: write [{ id, series, below, webhookVar }]");
  if (given.length > MAX_ALERTS)
    throw new ConfigError(`The config has ${given.length} alerts, and the limit is ${MAX_ALERTS}.`);
  const rules = parseConfig(z.array(ruleSchema), given, "alerts");
  const problems = rules.flatMap((rule, index) => {
    const first = rules.findIndex(({ id }) => id === rule.id);
    const duplicate = first < index ? [`alerts[${first}] has that id, so choose another`] : [];
    return [...duplicate, ...ruleProblems(rule, catalogue)].map(
      (problem) => `alerts[${index}] (${rule.id}): ${problem}`,
    );
  });
  if (problems.length > 0) throw new ConfigError(problems.join("\n"));

  const alerts = rules.map((rule) => ({ rule, series: catalogue.get(rule.series) as AnySeries }));
  const points = Math.ceil(sumBy(alerts, (alert) => lookBack(alert) / alert.series.interval));
  if (points <= MAX_POINTS) return alerts;
  throw new ConfigError(
    `The alerts look back on ${points} points, and the limit is ${MAX_POINTS}: shorten a for or within.`,
  );
}

export const alertsOf: (config: ConfigWithAlerts) => Alert[] = memoize((config: ConfigWithAlerts) =>
  config.alerts ? resolveAlerts(config.alerts, seriesCatalogue(config)) : [],
);

export const watchedSources = (config: ConfigWithAlerts): Set<string> =>
  new Set(alertsOf(config).flatMap(({ series }) => series.sources.map(({ id }) => id)));

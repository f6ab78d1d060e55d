import { Swatch } from "../../chart/plot.tsx";
import { paletteColor } from "../../chart/spec.ts";
import { dateTime, exact, listed, toSeconds, UNKNOWN } from "../../format.ts";
import { createStore } from "../../store.ts";
import { type Alert, AlertState, describeRule } from "../../ui/alerts.tsx";
import { Copy } from "../../ui/copy.tsx";
import { Badge } from "../../ui/layout.tsx";
import { isSum, type Line, type Series } from "./points.ts";

/**
 * The time that the reader last pointed at, which stays when the pointer leaves. While it is `held` the pointer does
 * not move it. It is kept here, so that moving the pointer draws only the readout again.
 */
export const pointedAt = createStore<{ time: number; held: boolean } | null>(null);

function describeOrigin({ call, source, event, inputs }: Series): string {
  if (inputs) return `derived from ${listed(new Set(inputs.map(({ series }) => series)))}`;
  return `${event ? `sum over ${event}` : call} on ${source}`;
}

/** The instant of the point that stands for a period, or the period itself if no one point does. */
export function describeTime(line: Line, start: number): string {
  const { period, agg, points } = line;
  const point = points.get(start);
  const isInstant = !isSum(line) && agg !== "avg";
  return isInstant && (point || agg === null) ? dateTime(point ? toSeconds(point.ts) : start) : period.describe(start);
}

interface ReadoutProps {
  lines: readonly Line[];
  alerts: readonly Alert[];
  onRemove(id: string): void;
}

/** Each series' exact reading where the reader has pointed, or its newest in view. */
export function Readout({ lines, alerts, onRemove }: ReadoutProps) {
  const pointed = pointedAt.use();
  return (
    <ul class="readout" aria-label="Exact readings">
      {lines.map((line, index) => {
        const { series, period, points, broken } = line;
        const start = pointed ? period.startOf(pointed.time) : [...points.keys()].at(-1);
        const point = start === undefined ? undefined : points.get(start);
        return (
          <li key={series.id}>
            <h3>
              <Swatch color={paletteColor(index)} /> {series.id} <span class="note">{describeOrigin(series)}</span>{" "}
              {start !== undefined && broken.has(start) && <Badge tone="warn">An earlier point has no value</Badge>}
              {point?.partial && <Badge tone="warn">Only part of the {period.name}</Badge>}
              {pointed?.held && <Badge>Held</Badge>}
            </h3>
            <button
              type="button"
              class="button quiet"
              aria-label={`Remove ${series.id}`}
              onClick={() => onRemove(series.id)}
            >
              Remove
            </button>
            <dl>
              <div>
                <dt>Value{series.unit && `, ${series.unit}`}</dt>
                <dd>
                  {point?.value ? (
                    [exact(point.value), <Copy key="copy" text={point.value} />]
                  ) : (
                    <Badge tone="warn">{point?.status.replace("-", " ") ?? "no point"}</Badge>
                  )}
                </dd>
              </div>
              <div>
                <dt>Raw</dt>
                <dd>{point?.raw ? [point.raw, <Copy key="copy" text={point.raw} />] : UNKNOWN}</dd>
              </div>
              <div>
                <dt>Block</dt>
                <dd>{point?.block ?? UNKNOWN}</dd>
              </div>
              <div>
                <dt>Time</dt>
                <dd>{start === undefined ? UNKNOWN : describeTime(line, start)}</dd>
              </div>
            </dl>
            {alerts
              .filter((alert) => alert.series === series.id)
              .map((alert) => (
                <p key={alert.id} class="note alerts">
                  <AlertState {...alert} /> Alert {alert.id}: {describeRule(alert, series.unit)}. In this state since{" "}
                  {dateTime(alert.since)}. {alert.reason}
                </p>
              ))}
          </li>
        );
      })}
    </ul>
  );
}

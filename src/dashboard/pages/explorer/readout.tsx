import { Swatch } from "../../chart/plot.tsx";
import { paletteColor } from "../../chart/spec.ts";
import { dateTime, exact, UNKNOWN } from "../../format.ts";
import { createStore } from "../../store.ts";
import { Badge } from "../../ui/layout.tsx";
import type { Line } from "./points.ts";

/** The time under the pointer. It is kept here, so that moving the pointer draws only the readout again. */
export const pointedAt = createStore<number | null>(null);

/** Each series' exact reading under the pointer, or its newest in view. */
export function Readout({ lines, onRemove }: { lines: readonly Line[]; onRemove(id: string): void }) {
  const time = pointedAt.use();
  return (
    <ul class="readout" aria-label="Exact readings">
      {lines.map(({ series, period, points, broken }, index) => {
        const start = time === null ? ([...points.keys()].at(-1) ?? 0) : Math.floor(time / period) * period;
        const point = points.get(start);
        return (
          <li key={series.id}>
            <h3>
              <Swatch color={paletteColor(index)} /> {series.id}{" "}
              <span class="note">
                {series.call} on {series.source}
              </span>{" "}
              {broken.has(start) && <Badge tone="warn">An earlier point has no value</Badge>}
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
                  {point?.status === "ok" ? (
                    exact(point.value)
                  ) : (
                    <Badge tone="warn">{point?.status ?? "no point"}</Badge>
                  )}
                </dd>
              </div>
              <div>
                <dt>Raw</dt>
                <dd>{point?.raw ?? UNKNOWN}</dd>
              </div>
              <div>
                <dt>Block</dt>
                <dd>{point?.block ?? UNKNOWN}</dd>
              </div>
              <div>
                <dt>Time</dt>
                <dd>{dateTime(point?.ts)}</dd>
              </div>
            </dl>
          </li>
        );
      })}
    </ul>
  );
}

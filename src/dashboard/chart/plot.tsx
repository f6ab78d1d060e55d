import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { theme } from "../shell/theme.ts";
import { dataOf, optionsOf } from "./options.ts";
import { type ChartSpec, colorOf, describeValue, xFormatOf } from "./spec.ts";
import { followTouch } from "./touch.ts";

export const Swatch = ({ color, shape }: { color: string; shape?: string }) => (
  <span class="swatch" data-shape={shape} style={{ color: `var(--${color})` }} />
);

const STEPS: Record<string, number> = {
  ArrowLeft: -1,
  ArrowRight: 1,
  PageUp: -10,
  PageDown: 10,
  Home: Number.NEGATIVE_INFINITY,
  End: Number.POSITIVE_INFINITY,
};

function readingsAt(spec: ChartSpec, index: number) {
  return spec.traces.flatMap((trace, place) =>
    trace.values[index] === undefined
      ? []
      : { label: trace.label, color: colorOf(trace, place), text: describeValue(spec, trace, index) },
  );
}

/** The drawing itself. To a keyboard and a screen reader it is a slider that moves from point to point. */
export function Plot({ label, spec }: { label: string; spec: ChartSpec }) {
  const { x, traces, height = 220 } = spec;
  const host = useRef<HTMLDivElement>(null);
  const live = useRef<{ spec: ChartSpec; plot?: uPlot }>({ spec }).current;
  live.spec = spec;
  const [cursor, setCursor] = useState<{ index: number; left: number; flip: boolean } | null>(null);

  function followCursor({ cursor: { idx = null, left = 0 }, over }: uPlot) {
    setCursor(idx === null ? null : { index: idx, left: over.offsetLeft + left, flip: left > over.offsetWidth / 2 });
    if (idx !== null) live.spec.onCursor?.(idx);
  }

  const look = JSON.stringify([
    theme.use(),
    height,
    spec.unit,
    traces.map(({ shape, color, right }) => [shape, color, right]),
  ]);
  useLayoutEffect(() => {
    const element = host.current as HTMLDivElement;
    const size = () => ({ width: element.clientWidth, height });
    const plugins = [{ hooks: { setCursor: followCursor } }];
    const plot = new uPlot({ ...optionsOf(element, () => live.spec), ...size(), plugins }, dataOf(spec), element);
    followTouch(plot, () => Boolean(live.spec.onZoom));
    // uPlot stops the click that ends a drag.
    plot.over.addEventListener("click", () => plot.cursor.idx != null && live.spec.onPick?.(plot.cursor.idx));
    const observer = new ResizeObserver(() => plot.setSize(size()));
    observer.observe(element);
    live.plot = plot;
    return () => {
      observer.disconnect();
      plot.destroy();
    };
  }, [look]);
  useLayoutEffect(
    () => live.plot?.setData(dataOf(spec)),
    [x, traces, spec.marker, JSON.stringify(spec.levels), String(spec.range)],
  );

  const index = Math.min(cursor?.index ?? x.length, x.length - 1);
  function onKeyDown(event: KeyboardEvent) {
    const [step, { plot }] = [STEPS[event.key], live];
    if (event.key === "Enter") spec.onPick?.(index);
    if (step === undefined || !plot || event.altKey) return;
    event.preventDefault();
    const next = Math.min(x.length - 1, Math.max(0, index + step));
    // Points can lie closer than a pixel, so the index is set apart from the cursor's place.
    plot.setCursor({ left: Math.max(0, plot.valToPos(x[next] as number, "x")), top: 0 }, false);
    followCursor({ cursor: { ...plot.cursor, idx: next }, over: plot.over } as uPlot);
  }

  const place = xFormatOf(spec)(x[index] as number);
  const readings = readingsAt(spec, index);
  return (
    <div
      class="plot"
      role="slider"
      tabIndex={0}
      aria-label={label}
      aria-valuemin={0}
      aria-valuemax={x.length - 1}
      aria-valuenow={index}
      aria-valuetext={`${place}: ${readings.map(({ label, text }) => `${label} ${text}`).join(", ")}`}
      onKeyDown={onKeyDown}
      onBlur={() => live.plot?.setCursor({ left: -10, top: -10 })}
    >
      <div ref={host} style={{ height: `${height}px` }} />
      {cursor && (
        <div class="tooltip" data-flip={cursor.flip} style={{ "--at": `${cursor.left}px` }}>
          <strong>{place}</strong>
          {readings.map(({ label, color, text }) => (
            <div key={label}>
              <Swatch color={color} /> <span>{label}</span> <b>{text}</b>
            </div>
          ))}
        </div>
      )}
    </div>
  );
}

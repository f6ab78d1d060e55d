import "./explorer.css";
import { mapValues } from "es-toolkit";
import { useMemo } from "preact/hooks";
import { useSite } from "../../data/site.ts";
import { useLoad } from "../../data/use-data.ts";
import { DAY } from "../../format.ts";
import { setQuery, useRoute } from "../../route.ts";
import { type Alert, useAlerts } from "../../ui/alerts.tsx";
import { Choice, moveFocus, Select } from "../../ui/controls.tsx";
import { Notice, Page } from "../../ui/layout.tsx";
import { Empty, FirstSync, Loaded } from "../../ui/states.tsx";
import { Overlay } from "./overlay.tsx";
import { PERIODS } from "./periods.ts";
import { MAX_OVERLAID, Picker } from "./picker.tsx";
import { intervalOf, loadFailures, loadHistory, loadLine, type Series, withFailures } from "./points.ts";
import { AGGREGATES, addressOf, RANGES, type View, viewOf, windowOf } from "./view.ts";

/** The `s` for no series at all, since an address without any `s` shows the first. No series has this id. */
const NONE = "-";

const NO_ALERTS: Alert[] = [];

const MOVES: [label: string, sign: string, from: number, to: number][] = [
  ["Earlier", "←", -0.5, 0.5],
  ["Zoom out", "−", -1.5, 2.5],
  ["Zoom in", "+", 0.375, 0.625],
  ["Later", "→", 0.5, 1.5],
];

function Grouping({ view }: { view: View }) {
  return (
    <div class="actions grouping">
      <Select
        label="Period"
        options={{ "": "Auto period", ...mapValues(PERIODS, ({ name }) => `By ${name}`) } as Record<string, string>}
        value={view.interval ?? ""}
        onChange={(interval) => setQuery({ interval })}
      />
      <Select
        label="Aggregate"
        options={{ "": "Auto aggregate", ...AGGREGATES }}
        value={view.agg ?? ""}
        onChange={(agg) => setQuery({ agg })}
      />
    </div>
  );
}

function Viewer({ series, view, onRemove }: { series: Series[]; view: View; onRemove(id: string): void }) {
  const { status, published, stamp } = useSite();
  const { query } = useRoute();
  const live = status !== null;
  const data = useLoad(
    `${live ? "v1" : "data"}/${series.map(({ id }) => id)}/${JSON.stringify(view)}`,
    async (get) => {
      const history = await loadHistory(get, series, status?.sources ?? published, live);
      if (!history) return null;
      const window = windowOf(view, history);
      return { history, window, lines: await Promise.all(series.map((one) => loadLine(get, one, window, view, live))) };
    },
    { keep: true },
  );
  const grids = new Set(series.flatMap(({ kind, source }) => (stamp && kind === "sampled" ? (source ?? []) : [])));
  const failures = useLoad(
    grids.size > 0 ? `data/failures/${[...grids]}` : null,
    async (get) => new Map((await Promise.all([...grids].map((source) => loadFailures(get, source)))).flat()),
    { keep: true, aside: true },
  ).value;
  const lines = useMemo(
    () => data.value?.lines.map((line) => withFailures(line, failures?.get(line.series.id))) ?? [],
    [data.value, failures],
  );
  const alerts = useAlerts();

  const history = data.value?.history ?? [0, 0];
  // Taken from the address and not from the chart, so that a second click need not wait for the first one's data.
  const window = windowOf(view, history);
  const across = (share: number) => window[0] + share * (window[1] - window[0]);
  function zoom(from: number, to: number): void {
    const address = addressOf([from, to], history, live ? Math.min(...series.map(intervalOf)) : DAY);
    const next = windowOf(viewOf(new URLSearchParams({ from: address.from ?? "", to: address.to ?? "" })), history);
    if (data.value && String(next) !== String(window)) setQuery(address);
  }

  const hasEnds = view.from !== undefined || view.to !== undefined;
  return (
    <>
      <div class="actions zoom">
        <Choice
          label="Range"
          options={RANGES as Record<string, string>}
          value={hasEnds ? null : view.range ? query.get("range") : "all"}
          onChange={(name) => setQuery({ range: name === "all" ? null : name, from: null, to: null })}
        />
        {live && <Grouping view={view} />}
        <div class="actions" role="toolbar" aria-label="Move" onKeyDown={moveFocus}>
          {MOVES.map(([label, sign, from, to], index) => (
            <button
              key={label}
              type="button"
              class="button icon"
              aria-label={label}
              title={label}
              tabIndex={index === 0 ? 0 : -1}
              onClick={() => zoom(across(from), across(to))}
            >
              {sign}
            </button>
          ))}
        </div>
      </div>
      {alerts.error && (
        <Notice tone="warn" title="Alerts are not shown as they are now.">
          {alerts.error.message}
        </Notice>
      )}
      <Loaded data={data}>
        {(shown) =>
          shown ? (
            <Overlay
              window={shown.window}
              lines={lines}
              outdated={data.outdated}
              alerts={alerts.value?.alerts ?? NO_ALERTS}
              onZoom={zoom}
              onRemove={onRemove}
            />
          ) : (
            <FirstSync />
          )
        }
      </Loaded>
    </>
  );
}

export default function Explorer() {
  const { catalogue, status } = useSite();
  const { query } = useRoute();
  const view = viewOf(query);
  const problems = [...view.problems];
  if (!status && (view.agg || view.interval)) problems.push("Without the database there is one point for each day.");

  const asked = query.has("s") ? [...new Set(query.getAll("s"))] : catalogue.series.slice(0, 1).map(({ id }) => id);
  const series = asked.flatMap((id) => catalogue.series.find((one) => one.id === id) ?? []).slice(0, MAX_OVERLAID);
  const chosen = series.map(({ id }) => id);
  const leftOut = asked.filter((id) => id !== NONE && !chosen.includes(id));
  const choose = (ids: string[]) => setQuery({ s: ids.length > 0 ? ids : NONE });
  return (
    <Page
      title="Series explorer"
      note="Overlay series from any chain. The page's URL holds the view, so it can be shared."
    >
      {leftOut.length > 0 && <Notice title="Not shown, as unknown or too many:">{leftOut.join(", ")}</Notice>}
      {problems.length > 0 && (
        <Notice tone="warn" title="Part of the address is not followed.">
          {problems.join(" ")}
        </Notice>
      )}
      <div class="explorer">
        <Picker series={catalogue.series} chosen={chosen} isDefault={!query.has("s")} onChange={choose} />
        <div class="viewer">
          {series.length === 0 ? (
            <Empty title="No series is chosen">Tick up to {MAX_OVERLAID}, from any chains.</Empty>
          ) : (
            <Viewer series={series} view={view} onRemove={(id) => choose(chosen.filter((other) => other !== id))} />
          )}
        </div>
      </div>
    </Page>
  );
}

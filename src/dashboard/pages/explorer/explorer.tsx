import "./explorer.css";
import { useMemo } from "preact/hooks";
import type { CoverageFile } from "../../../exports/files/catalogue.ts";
import { useSite } from "../../data/site.ts";
import { useData, useLoad } from "../../data/use-data.ts";
import { DAY, toSeconds } from "../../format.ts";
import { setQuery, useRoute } from "../../route.ts";
import { Choice } from "../../ui/controls.tsx";
import { Notice, Page } from "../../ui/layout.tsx";
import { Empty, FirstSync, Loaded } from "../../ui/states.tsx";
import { Overlay } from "./overlay.tsx";
import { MAX_OVERLAID, Picker } from "./picker.tsx";
import { loadFailures, loadLine, type Series, withFailures } from "./points.ts";
import { RANGES, secondsIn, showWindow, type Window, windowOf } from "./view.ts";

/** No series has this id. An address without any `s` shows the first series. */
const NONE = "-";

const MOVES: [label: string, sign: string, from: number, to: number][] = [
  ["Earlier", "←", -0.5, 0.5],
  ["Zoom out", "−", -1.5, 2.5],
  ["Zoom in", "+", 0.375, 0.625],
  ["Later", "→", 0.5, 1.5],
];

/** From the first point that the series' sources want to the last. */
function historyOf(series: readonly Series[], sources: CoverageFile["sources"]): Window | null {
  const ends = sources
    .filter(({ id }) => series.some(({ source }) => source === id))
    .flatMap(({ coverage }) => Object.values(coverage).flat())
    .flatMap(({ from, to }) => [toSeconds(from), toSeconds(to)]);
  return ends.length > 0 ? [Math.min(...ends), Math.max(...ends)] : null;
}

function Viewer({ series, history, onRemove }: { series: Series[]; history: Window; onRemove(id: string): void }) {
  const { catalogue, mode, stamp } = useSite();
  const live = mode === "live";
  const intervalOf = ({ source }: Series) =>
    secondsIn(catalogue.sources.find(({ id }) => id === source)?.interval ?? "1d");
  const { window, range } = windowOf(useRoute().query, history);
  const data = useLoad(
    `${live ? "v1" : "data"}/${series.map(({ id }) => id)}/${window}`,
    async (get) => ({
      window,
      lines: await Promise.all(series.map((one) => loadLine(get, one, intervalOf(one), window, live))),
    }),
    { keep: true },
  );
  const sources = stamp ? [...new Set(series.map(({ source }) => source))] : [];
  const failures = useLoad(
    sources.length > 0 ? `data/failures/${sources}` : null,
    async (get) => new Map((await Promise.all(sources.map((source) => loadFailures(get, source)))).flat()),
    { keep: true, aside: true },
  ).value;
  const lines = useMemo(
    () => data.value?.lines.map((line) => withFailures(line, failures?.get(line.series.id))) ?? [],
    [data.value, failures],
  );

  const zoom = (from: number, to: number) =>
    showWindow([from, to], history, live ? Math.min(...series.map(intervalOf)) : DAY);
  const across = (share: number) => window[0] + share * (window[1] - window[0]);
  return (
    <>
      <div class="actions zoom">
        <Choice
          label="Range"
          options={RANGES}
          value={range}
          onChange={(name) => setQuery({ range: name === "all" ? null : name, from: null, to: null }, { push: true })}
        />
        <div class="actions">
          {MOVES.map(([label, sign, from, to]) => (
            <button
              key={label}
              type="button"
              class="button icon"
              aria-label={label}
              title={label}
              onClick={() => zoom(across(from), across(to))}
            >
              {sign}
            </button>
          ))}
        </div>
      </div>
      <Loaded data={data}>
        {(shown) => <Overlay window={shown.window} lines={lines} onZoom={zoom} onRemove={onRemove} />}
      </Loaded>
    </>
  );
}

export default function Explorer() {
  const { catalogue, status } = useSite();
  const { query } = useRoute();
  const published = useData<CoverageFile>(status ? null : "data/coverage.json");

  const asked = query.has("s") ? [...new Set(query.getAll("s"))] : catalogue.series.slice(0, 1).map(({ id }) => id);
  const series = asked.flatMap((id) => catalogue.series.find((one) => one.id === id) ?? []).slice(0, MAX_OVERLAID);
  const chosen = series.map(({ id }) => id);
  const leftOut = asked.filter((id) => id !== NONE && !chosen.includes(id));
  const choose = (ids: string[]) => setQuery({ s: ids.length > 0 ? ids : NONE });

  function viewer({ sources }: CoverageFile) {
    const history = historyOf(series, sources);
    if (series.length === 0)
      return <Empty title="No series is chosen">Tick up to {MAX_OVERLAID}, from any chains.</Empty>;
    if (!history) return <FirstSync />;
    return (
      <Viewer series={series} history={history} onRemove={(id) => choose(chosen.filter((other) => other !== id))} />
    );
  }

  return (
    <Page
      title="Series explorer"
      note="Overlay series from any chain. The address holds the view, so it can be shared."
    >
      {leftOut.length > 0 && <Notice title="Not shown, as unknown or too many:">{leftOut.join(", ")}</Notice>}
      <div class="explorer">
        <Picker series={catalogue.series} chosen={chosen} onChange={choose} />
        <div class="viewer">{status ? viewer(status) : <Loaded data={published}>{viewer}</Loaded>}</div>
      </div>
    </Page>
  );
}

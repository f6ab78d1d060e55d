import type { Freshness } from "../../../core/freshness.ts";
import { connection } from "../../../dashboard/data/site.ts";
import { type SourceStatus, STATES, stateOf } from "../../../dashboard/data/sources.ts";
import { useData } from "../../../dashboard/data/use-data.ts";
import { count, plural, UNKNOWN } from "../../../dashboard/format.ts";
import { Tile, Tiles } from "../../../dashboard/ui/layout.tsx";
import { inBrief } from "../../../dashboard/ui/states.tsx";
import { type Item, toneOf } from "./cells.tsx";

const VERDICTS: Record<string, string> = {
  match: "Agrees",
  mismatch: "Disagrees",
  pending: "Pending",
  accepted: "Accepted",
  unchecked: "Not checked",
};

function describeSource(source: SourceStatus, unit: string): string {
  const state = stateOf(source);
  if (source.missing && (state === "live" || state === "syncing")) return `${plural(source.missing, unit)} behind`;
  return source.ok && state === "live" ? "at the head" : STATES[state][1].toLowerCase();
}

function SourceTile({ id, label, unit }: { id: string; label: string; unit: string }) {
  const { site, error } = connection.use();
  const source = site?.status?.sources.find((one) => one.id === id);
  const note = source && `${describeSource(source, unit)}${error ? " when last seen" : ""}`;
  return (
    <Tile label={label} value={count(source?.cursor)} note={note} tone={source?.ok === false ? "bad" : undefined} />
  );
}

export function Summary() {
  const data = useData<{ items: Item[]; freshness: Freshness }>("v1/exchange/batch_manifests?limit=1", {
    private: true,
  });
  const manifest = data.value?.items[0];
  const verdict = String(manifest?.walCheck);
  return (
    <Tiles>
      <SourceTile id="engine" label="Engine records verified" unit="record" />
      <SourceTile id="canton" label="Ledger offset" unit="offset" />
      <Tile
        label="Settled up to record"
        value={count(manifest?.toSeq as number | undefined)}
        note={inBrief(data, ({ freshness }) => {
          if (manifest) return `in batch ${manifest.batchId ?? UNKNOWN}`;
          return freshness.stale ? "none in what has been read so far" : "no settlement yet";
        })}
      />
      <Tile
        label="Newest settlement"
        value={VERDICTS[verdict] ?? UNKNOWN}
        note="its hash, against the signed log"
        tone={toneOf(verdict)}
      />
    </Tiles>
  );
}

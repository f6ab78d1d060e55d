import { useSite } from "../../../dashboard/data/site.ts";
import { useData } from "../../../dashboard/data/use-data.ts";
import { count, plural, UNKNOWN } from "../../../dashboard/format.ts";
import { Tile, Tiles } from "../../../dashboard/ui/layout.tsx";
import { type Item, toneOf } from "./cells.tsx";

const VERDICTS: Record<string, string> = {
  match: "Agrees",
  mismatch: "Disagrees",
  pending: "Pending",
  accepted: "Accepted",
  unchecked: "Not checked",
};

function SourceTile({ id, label, unit }: { id: string; label: string; unit: string }) {
  const source = useSite().status?.sources.find((one) => one.id === id);
  const behind = source?.missing ? `${plural(source.missing, unit)} behind` : "at the head";
  const note = source && (source.ok ? behind : source.state);
  return (
    <Tile label={label} value={count(source?.cursor)} note={note} tone={source?.ok === false ? "bad" : undefined} />
  );
}

export function Summary() {
  const manifest = useData<{ items: Item[] }>("v1/exchange/batch_manifests?limit=1", { private: true }).value?.items[0];
  const verdict = String(manifest?.walCheck);
  return (
    <Tiles>
      <SourceTile id="engine" label="Engine records verified" unit="record" />
      <SourceTile id="canton" label="Ledger offset" unit="offset" />
      <Tile
        label="Settled up to record"
        value={count(manifest?.toSeq as number | undefined)}
        note={manifest ? `in batch ${manifest.batchId ?? UNKNOWN}` : "no settlement yet"}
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

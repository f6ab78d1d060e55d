import { useState } from "preact/hooks";
import { count, plural } from "../../format.ts";
import { Empty } from "../../ui/states.tsx";
import type { Series } from "./points.ts";

export const MAX_OVERLAID = 8;
const MAX_LISTED = 200;

interface PickerProps {
  series: readonly Series[];
  chosen: readonly string[];
  onChange(ids: string[]): void;
}

function matches({ id, source, unit, description, contract, call }: Series, words: string[]): boolean {
  const text = [id, source, unit, description, contract, call].join(" ").toLowerCase();
  return words.every((word) => text.includes(word));
}

export function Picker({ series, chosen, onChange }: PickerProps) {
  const [search, setSearch] = useState("");
  const found = series.filter((one) => matches(one, search.toLowerCase().split(/\s+/)));
  const isFull = chosen.length >= MAX_OVERLAID;
  return (
    <section class="card picker" aria-label="Series">
      <input
        class="input"
        type="search"
        aria-label="Search series"
        placeholder="Search by name, unit or address"
        spellcheck={false}
        value={search}
        onInput={({ currentTarget }) => setSearch(currentTarget.value)}
      />
      <p class="note" role="status">
        {plural(found.length, "series", "series")}
        {found.length > MAX_LISTED && `, the first ${count(MAX_LISTED)} listed`}
        {isFull && `. A chart takes ${MAX_OVERLAID}.`}
      </p>
      {found.length === 0 && <Empty title="No series matches" />}
      <ul>
        {found.slice(0, MAX_LISTED).map(({ id, source, unit, description }) => {
          const isChosen = chosen.includes(id);
          return (
            <li key={id}>
              <label title={description ?? undefined}>
                <input
                  type="checkbox"
                  checked={isChosen}
                  disabled={isFull && !isChosen}
                  onChange={() => onChange(isChosen ? chosen.filter((other) => other !== id) : [...chosen, id])}
                />
                <span>
                  {id}
                  <span class="note">{[source, unit, description].filter(Boolean).join(" · ")}</span>
                </span>
              </label>
            </li>
          );
        })}
      </ul>
    </section>
  );
}

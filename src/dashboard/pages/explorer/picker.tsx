import { useState } from "preact/hooks";
import { count, plural } from "../../format.ts";
import { Chip, moveFocus } from "../../ui/controls.tsx";
import { Empty } from "../../ui/states.tsx";
import type { Series } from "./points.ts";

export const MAX_OVERLAID = 8;
const MAX_LISTED = 200;

const KINDS = { events: "sum of events", derived: "derived" };

interface PickerProps {
  series: readonly Series[];
  chosen: readonly string[];
  /** The reader has chosen none, and these stand in. */
  isDefault: boolean;
  onChange(ids: string[]): void;
}

function matches({ id, source, kind, unit, description, contract, call }: Series, words: string[]): boolean {
  const text = [id, source, kind, unit, description, contract, call].join(" ").toLowerCase();
  return words.every((word) => text.includes(word));
}

export function Picker({ series, chosen, isDefault, onChange }: PickerProps) {
  const [search, setSearch] = useState("");
  const found = series.filter((one) => matches(one, search.toLowerCase().split(/\s+/)));
  const listed = found.slice(0, MAX_LISTED);
  const isFull = chosen.length >= MAX_OVERLAID;
  const tabStop = listed.find(({ id }) => chosen.includes(id)) ?? listed[0];

  function toggle(id: string): void {
    // Whoever searches past the default and ticks another series wants that one in its place.
    const kept = isDefault ? chosen.filter((other) => listed.some((one) => one.id === other)) : chosen;
    if (chosen.includes(id)) onChange(chosen.filter((other) => other !== id));
    else onChange([...kept, id]);
  }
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
      <ul onKeyDown={moveFocus}>
        {listed.map(({ id, source, kind, unit, description }) => {
          const isChosen = chosen.includes(id);
          return (
            <li key={id}>
              <label title={description ?? undefined}>
                <input
                  type="checkbox"
                  checked={isChosen}
                  tabIndex={id === tabStop?.id ? 0 : -1}
                  aria-disabled={isFull && !isChosen}
                  onClick={(event) => (isFull && !isChosen ? event.preventDefault() : toggle(id))}
                />
                <span>
                  {id}
                  <span class="note">
                    {[source, kind === "sampled" ? null : KINDS[kind], unit, description].filter(Boolean).join(" · ")}
                  </span>
                </span>
              </label>
            </li>
          );
        })}
      </ul>
      {/* Below the list, which would else move under the pointer with each tick. */}
      {chosen.length > 0 && (
        <div class="actions chosen" role="toolbar" aria-label="Chosen series" onKeyDown={moveFocus}>
          {chosen.map((id, index) => (
            <Chip
              key={id}
              label={`Untick ${id}`}
              text={id}
              tabIndex={index === 0 ? 0 : -1}
              onRemove={() => toggle(id)}
            />
          ))}
        </div>
      )}
    </section>
  );
}

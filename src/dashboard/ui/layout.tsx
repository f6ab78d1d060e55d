import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import type { Tone } from "../data/sources.ts";
import { sentenceCase, UNKNOWN } from "../format.ts";

export type { Tone };

/** What a page's default export is given: the address after its own name. */
export interface PageProps {
  path: string[];
}

interface Titled {
  title: string;
  note?: ComponentChildren;
  /** Buttons and links, set opposite the title. */
  actions?: ComponentChildren;
  children?: ComponentChildren;
}

export function Page({ title, note, actions, children }: Titled) {
  useEffect(() => {
    document.title = `${title} · Tidemark`;
  }, [title]);
  return (
    <>
      <div class="heading page-heading">
        <div>
          <h1>{title}</h1>
          {note && <p class="note">{note}</p>}
        </div>
        {actions && <div class="actions">{actions}</div>}
      </div>
      {children}
    </>
  );
}

export function Card({ title, note, actions, children }: Titled) {
  return (
    <section class="card">
      <div class="heading">
        <div>
          <h2>{title}</h2>
          {note && <p class="note">{note}</p>}
        </div>
        {actions && <div class="actions">{actions}</div>}
      </div>
      {children}
    </section>
  );
}

/** Cards two abreast, or one on a narrow screen. */
export const Columns = ({ children }: { children: ComponentChildren }) => <div class="columns">{children}</div>;

export const Tiles = ({ children }: { children: ComponentChildren }) => <dl class="tiles">{children}</dl>;

interface TileProps {
  label: string;
  value: ComponentChildren;
  unit?: string | null;
  note?: ComponentChildren;
  tone?: Tone;
}

export function Tile({ label, value, unit, note, tone }: TileProps) {
  return (
    <div class="tile">
      <dt>{label}</dt>
      <dd class="figure" data-tone={tone}>
        {value} {unit && value !== UNKNOWN && <small>{unit}</small>}
      </dd>
      {note && <dd class="note">{note}</dd>}
    </div>
  );
}

export function Badge({ tone = "neutral", children }: { tone?: Tone; children: ComponentChildren }) {
  return (
    <span class="badge" data-tone={tone}>
      {children}
    </span>
  );
}

export function Notice({
  tone = "neutral",
  title,
  children,
}: {
  tone?: Tone;
  title: string;
  children?: ComponentChildren;
}) {
  return (
    <div class="notice" data-tone={tone}>
      <strong>{title}</strong> {children}
    </div>
  );
}

/** Values under the API's names for them, within one cell. */
export const Fields = ({ of }: { of: readonly (readonly [name: string, value: ComponentChildren])[] }) =>
  of.length > 0 && (
    <div class="fields">
      {of.map(([name, value]) => (
        <span key={name}>
          <span class="note">{sentenceCase(name)}</span> {value}
        </span>
      ))}
    </div>
  );

/** A fraction as a bar. It repeats a figure beside it, so screen readers skip it. */
export function Meter({ value, tone }: { value: number | null; tone?: Tone }) {
  return (
    <span class="meter" data-tone={tone} aria-hidden="true">
      <span style={{ width: `${Math.min(1, Math.max(0, value ?? 0)) * 100}%` }} />
    </span>
  );
}

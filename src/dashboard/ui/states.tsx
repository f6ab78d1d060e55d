import type { ComponentChildren } from "preact";
import { useSite } from "../data/site.ts";
import type { Data } from "../data/use-data.ts";
import { Notice } from "./layout.tsx";

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export const Loading = () => <div class="loading" role="status" aria-label="Loading" />;

/** For when there is something to look at meanwhile. */
const Busy = () => (
  <div class="loading busy" role="status">
    Loading…
  </div>
);

export function Failure({ message, retry }: { message: string; retry(): void }) {
  return (
    <div class="empty" role="alert">
      <strong>This could not be loaded</strong>
      <p>{message}</p>
      <button type="button" class="button" onClick={retry}>
        Try again
      </button>
    </div>
  );
}

export function FirstSync() {
  return (
    <Empty title="There is no history to show yet">
      This page fills in by itself once the first sync has ended. <a href="#/status">Watch its progress</a>.
    </Empty>
  );
}

/** Draws the data once it is there, and until then says what it is waiting for. */
export function Loaded<Value>({ data, children }: { data: Data<Value>; children(value: Value): ComponentChildren }) {
  const { value, outdated, error, retry } = data;
  if (value === undefined) {
    if (error?.code === "not_published") return <FirstSync />;
    return error ? <Failure message={error.message} retry={retry} /> : <Loading />;
  }
  return (
    <>
      {error && (
        <Notice tone="warn" title="This could not be refreshed, and may be out of date.">
          {error.message}
        </Notice>
      )}
      {outdated && <Busy />}
      <div class="loaded" aria-busy={outdated}>
        {children(value)}
      </div>
    </>
  );
}

/** The same in a few words, for a tile or a note. `describe` is given the data once it is there. */
export function inBrief<Value>({ value, error }: Data<Value>, describe: (value: Value) => string): string {
  if (value === undefined) return error ? `Not loaded: ${error.message}` : "Loading…";
  return error ? `${describe(value)} (not refreshed)` : describe(value);
}

/** For what the published files do not hold. */
export function NeedsDatabase({ children }: { children: ComponentChildren }) {
  const { mode } = useSite();
  if (mode === "live") return <>{children}</>;
  return (
    <Empty title="This needs the database">
      {mode === "exported"
        ? "An exported copy holds only the end-of-day files."
        : "It returns by itself when the server does."}
    </Empty>
  );
}

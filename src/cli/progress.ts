import { clearScreenDown, moveCursor } from "node:readline";
import { describeDuration } from "../core/time.ts";
import type { SourceHealth } from "../runtime/health.ts";
import { count, replaceControls } from "./output.ts";

/** The rate is taken over this long, so that it does not jump with each commit. */
const RATE_WINDOW_MS = 10_000;
/** Without a terminal, a source that is still working gets a line this often. */
const PLAIN_LINE_MS = 5_000;
/** No rate is shown before this for a grid, since its sync begins slowly, by reading the newest point alone. */
const SETTLING_MS = 3_000;
const BAR_WIDTH = 20;

interface SourceProgress {
  /** The most that was missing since the source was last up to date. */
  total: number;
  samples: { atMs: number; missing: number }[];
  line: string;
  printed?: { form: string; atMs: number };
}

/** Shows how far each source has come: redrawn in place on a terminal, and as occasional lines elsewhere. */
export class ProgressDisplay {
  readonly #output: NodeJS.WriteStream;
  readonly #sources = new Map<string, SourceProgress>();
  #drawnLines = 0;

  constructor(output: NodeJS.WriteStream) {
    this.#output = output;
  }

  update(sources: readonly SourceHealth[], nowMs = Date.now()): void {
    const width = Math.max(...sources.map(({ id }) => id.length));
    for (const source of sources) {
      const progress = this.#sources.get(source.id) ?? { total: 0, samples: [], line: "" };
      this.#sources.set(source.id, progress);
      progress.line = `${source.id.padEnd(width)}  ${this.#describe(source, progress, nowMs)}`;

      const overdue = source.state === "syncing" && nowMs - (progress.printed?.atMs ?? 0) >= PLAIN_LINE_MS;
      // The first figures and the first estimate do not wait for their turn.
      const form = progress.line.match(/starting$|done$|left$/)?.[0] ?? source.state;
      if (this.#output.isTTY || (progress.printed?.form === form && !overdue)) continue;
      progress.printed = { form, atMs: nowMs };
      this.print(progress.line);
    }
    if (this.#output.isTTY) this.print();
  }

  /** Erases the progress, so that the result can be printed in its place. */
  clear(): void {
    this.#sources.clear();
    this.print();
  }

  /** Writes a line above the progress. */
  print(line?: string): void {
    if (this.#drawnLines > 0) {
      moveCursor(this.#output, 0, -this.#drawnLines);
      clearScreenDown(this.#output);
    }
    // Cut to the terminal's width, since a wrapped line could not be erased.
    const lines = this.#output.isTTY
      ? [...this.#sources.values()].map(({ line }) =>
          line.replace(/\s/g, " ").slice(0, (this.#output.columns || 80) - 1),
        )
      : [];
    for (const text of line === undefined ? lines : [line, ...lines]) this.#output.write(`${replaceControls(text)}\n`);
    this.#drawnLines = lines.length;
  }

  #describe({ state, missing, through, reason, head }: SourceHealth, progress: SourceProgress, nowMs: number): string {
    if (state === "live") {
      Object.assign(progress, { total: 0, samples: [] });
      // Such a source has a reason while its tables are being replaced.
      return `up to date through ${through ?? "now"}${reason ? `. ${reason}` : ""}`;
    }
    // Health calls a source stopped until its first step, which whoever shows this has just asked for.
    if (missing === null && (state === "syncing" || state === "stopped")) return "starting";
    if (state !== "syncing" || missing === null) return `${state}: ${reason}`;

    progress.total = Math.max(progress.total, missing);
    if (progress.total === 0) return "working";
    progress.samples = [
      ...progress.samples.filter(({ atMs }) => nowMs - atMs <= RATE_WINDOW_MS),
      { atMs: nowMs, missing },
    ];
    const [first = { atMs: nowMs, missing }] = progress.samples;
    const rate = ((first.missing - missing) * 1000) / (nowMs - first.atMs);
    const done = progress.total - missing;
    const bar = "█".repeat(Math.floor((done / progress.total) * BAR_WIDTH)).padEnd(BAR_WIDTH, "░");
    const isStream = head !== undefined;
    const pace =
      rate > 0 && (isStream || nowMs - first.atMs >= SETTLING_MS)
        ? `, ${count(rate)}/s, ${describeDuration(missing / rate)} left`
        : "";
    return `${this.#output.isTTY ? `${bar} ` : ""}${count(done)} of ${count(progress.total)} done${pace}`;
  }
}

import { clearScreenDown, moveCursor } from "node:readline";
import { describeDuration } from "../core/time.ts";
import type { SourceHealth } from "../runtime/health.ts";
import { count, harmless } from "./output.ts";

/** The rate is taken over this long, so that it does not jump with each commit. */
const RATE_WINDOW_MS = 10_000;
/** Without a terminal, a source that is still working gets a line this often. */
const PLAIN_LINE_MS = 5_000;
/** The newest point is read alone, so the first moments say nothing of the pace. */
const SETTLING_MS = 3_000;
const BAR_WIDTH = 20;

interface Track {
  /** The most that was missing since the source was last up to date. */
  total: number;
  samples: { atMs: number; missing: number }[];
  line: string;
  printed?: { state: string; atMs: number };
}

/** Shows how far each source has come: redrawn in place on a terminal, and as occasional lines elsewhere. */
export class ProgressDisplay {
  readonly #output: NodeJS.WriteStream;
  readonly #tracks = new Map<string, Track>();
  #drawnLines = 0;

  constructor(output: NodeJS.WriteStream) {
    this.#output = output;
  }

  update(sources: readonly SourceHealth[], nowMs = Date.now()): void {
    const width = Math.max(...sources.map(({ id }) => id.length));
    for (const source of sources) {
      const track = this.#tracks.get(source.id) ?? { total: 0, samples: [], line: "" };
      this.#tracks.set(source.id, track);
      track.line = `${source.id.padEnd(width)}  ${this.#describe(source, track, nowMs)}`;

      const overdue = source.state === "syncing" && nowMs - (track.printed?.atMs ?? 0) >= PLAIN_LINE_MS;
      if (this.#output.isTTY || (track.printed?.state === source.state && !overdue)) continue;
      track.printed = { state: source.state, atMs: nowMs };
      this.print(track.line);
    }
    if (this.#output.isTTY) this.print();
  }

  /** Takes the progress away, for the result to follow. */
  clear(): void {
    this.#tracks.clear();
    this.print();
  }

  /** Writes a line above the progress. */
  print(line?: string): void {
    if (this.#drawnLines > 0) {
      moveCursor(this.#output, 0, -this.#drawnLines);
      clearScreenDown(this.#output);
    }
    // Cut to the terminal's width, since a wrapped line could not be erased.
    const progress = this.#output.isTTY
      ? [...this.#tracks.values()].map(({ line }) =>
          line.replace(/\s/g, " ").slice(0, (this.#output.columns || 80) - 1),
        )
      : [];
    for (const text of line === undefined ? progress : [line, ...progress]) this.#output.write(`${harmless(text)}\n`);
    this.#drawnLines = progress.length;
  }

  #describe({ state, missing, through, reason }: SourceHealth, track: Track, nowMs: number): string {
    if (state === "live") {
      Object.assign(track, { total: 0, samples: [] });
      return `up to date through ${through ?? "now"}`;
    }
    if (state !== "syncing") return `${state}: ${reason}`;
    if (missing === null) return "starting";

    track.total = Math.max(track.total, missing);
    if (track.total === 0) return "working";
    track.samples = [...track.samples.filter(({ atMs }) => nowMs - atMs <= RATE_WINDOW_MS), { atMs: nowMs, missing }];
    const [first = { atMs: nowMs, missing }] = track.samples;
    const rate = ((first.missing - missing) * 1000) / (nowMs - first.atMs);
    const done = track.total - missing;
    const bar = "█".repeat(Math.floor((done / track.total) * BAR_WIDTH)).padEnd(BAR_WIDTH, "░");
    const pace =
      rate > 0 && nowMs - first.atMs >= SETTLING_MS
        ? `, ${count(rate)}/s, ${describeDuration(missing / rate)} left`
        : "";
    return `${this.#output.isTTY ? `${bar} ` : ""}${count(done)} of ${count(track.total)} done${pace}`;
  }
}

import { sumBy } from "es-toolkit";
import type { Extent } from "../../../store/grid.ts";
import type { Point } from "../point-table.ts";
import type { Reading } from "../reading.ts";

// A segment's object is one column after another, so that a series is read as one range of bytes. A column is the
// inside of a JSON array, `ts,block,"reading",` for each point, so that later points are simply added to its end.

/** One series' reading at one point. */
export interface GridSample {
  ts: number;
  block: number;
  reading: Reading;
}

export function toSamples(points: readonly Point[], key: string): GridSample[] {
  return points.flatMap(({ ts, block, readings }) => (readings[key] ? { ts, block, reading: readings[key] } : []));
}

export function parseColumn(text: string): GridSample[] {
  const cells = JSON.parse(`[${text.slice(0, -1)}]`);
  const samples: GridSample[] = [];
  for (let at = 0; at < cells.length; at += 3) {
    // Readers note the parsed reading in the last three. Fields that are there from the start keep every sample of one shape.
    const sample = {
      ts: cells[at],
      block: cells[at + 1],
      reading: cells[at + 2],
      integer: undefined,
      scaled: undefined,
      scaledBy: undefined,
    };
    samples.push(sample);
  }
  return samples;
}

/** A segment's columns while they grow. */
export class Columns {
  readonly #parts: Map<string, Uint8Array[]>;

  constructor(keys: readonly string[]) {
    this.#parts = new Map(keys.map((key) => [key, []]));
  }

  addSegment(bytes: Uint8Array, extents: Record<string, Extent>): void {
    for (const [key, [offset, length]] of Object.entries(extents)) {
      this.#parts.get(key)?.push(bytes.subarray(offset, offset + length));
    }
  }

  addPoints(points: readonly Point[]): void {
    const encoder = new TextEncoder();
    const rows = points.map(({ ts, block, readings }) => ({ start: `${ts},${block},`, readings }));
    for (const [key, parts] of this.#parts) {
      let text = "";
      for (const { start, readings } of rows) if (readings[key]) text += `${start}${JSON.stringify(readings[key])},`;
      parts.push(encoder.encode(text));
    }
  }

  finish(): { body: Blob; extents: Record<string, Extent> } {
    const extents: Record<string, Extent> = {};
    let offset = 0;
    for (const [key, parts] of this.#parts) {
      const length = sumBy(parts, (part) => part.length);
      extents[key] = [offset, length];
      offset += length;
    }
    return { body: new Blob([...this.#parts.values()].flat() as Uint8Array<ArrayBuffer>[]), extents };
  }
}

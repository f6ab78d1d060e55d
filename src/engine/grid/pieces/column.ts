import { concatBytes } from "viem";
import type { Point } from "../point-table.ts";
import type { Reading } from "../reading.ts";
import type { Extent } from "./schema.ts";

// A piece's object is one column after another, so that a series is read as one range of bytes. A column is the
// inside of a JSON array, `ts,block,"reading",` for each point, so that later points are simply added to its end.

/** One series' reading at one point. */
export interface Sample {
  ts: number;
  block: number;
  reading: Reading;
}

export function samplesOf(points: readonly Point[], key: string): Sample[] {
  return points.flatMap(({ ts, block, readings }) => (readings[key] ? { ts, block, reading: readings[key] } : []));
}

export function parseColumn(text: string): Sample[] {
  const cells = JSON.parse(`[${text.slice(0, -1)}]`);
  const samples: Sample[] = [];
  for (let at = 0; at < cells.length; at += 3)
    samples.push({ ts: cells[at], block: cells[at + 1], reading: cells[at + 2] });
  return samples;
}

export interface Content {
  bytes: Uint8Array;
  columns: Record<string, Extent>;
}

/** The columns of `earlier`, each carried on with the points. */
export function encodePiece(keys: readonly string[], points: readonly Point[], earlier: Content | null): Content {
  const parts: Uint8Array[] = [];
  const columns: Content["columns"] = {};
  let size = 0;
  for (const key of keys) {
    const [offset, length] = earlier?.columns[key] ?? [0, 0];
    const cells = samplesOf(points, key).map(({ ts, block, reading }) => `${ts},${block},${JSON.stringify(reading)},`);
    const added = new TextEncoder().encode(cells.join(""));
    if (earlier) parts.push(earlier.bytes.subarray(offset, offset + length));
    parts.push(added);
    columns[key] = [size, length + added.length];
    size += length + added.length;
  }
  return { bytes: concatBytes(parts), columns };
}

import { IsolateCache } from "../../../core/cache.ts";
import type { Extent } from "../../../store/grid.ts";
import { SEGMENT_PREFIX } from "./build.ts";
import { type GridSample, parseColumn } from "./column.ts";

const BYTES_PER_SAMPLE = 126;

/** Half of the calls to R2 that the Free plan allows one request. */
const MAX_READS = 500;

/** The columns that this isolate has parsed. An object's content never changes. */
const cache = new IsolateCache<readonly GridSample[]>("column", ({ length }) => length * BYTES_PER_SAMPLE);

/** Reads segments' columns for one request. */
export class ColumnReader {
  readonly #bucket: R2Bucket;
  #reads = 0;

  constructor(bucket: R2Bucket) {
    this.#bucket = bucket;
  }

  /** Null if the object has just been replaced, or R2 fails: a segment is only a copy, so the database then answers. */
  async read(object: string, extents: readonly Extent[]): Promise<(readonly GridSample[])[] | null> {
    const columns = await Promise.all(extents.map((extent) => this.#readColumn(object, extent)));
    return columns.every((column) => column !== undefined) ? columns : null;
  }

  async #readColumn(object: string, [offset, length]: Extent): Promise<readonly GridSample[] | undefined> {
    if (length === 0) return [];
    const name = `${object}@${offset}`;
    const samples = cache.get(name);
    if (samples || this.#reads++ >= MAX_READS) return samples;
    return this.#bucket
      .get(SEGMENT_PREFIX + object, { range: { offset, length } })
      .then(async (body) => (body ? cache.set(name, parseColumn(await body.text())) : undefined))
      .catch(() => undefined);
  }
}

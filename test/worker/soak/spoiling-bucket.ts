import { env } from "cloudflare:workers";
import { pull } from "es-toolkit";

/** A bucket that, when told to, keeps zeros in place of the next file of a table that a source writes. */
export function spoilingBucket(platform, table) {
  let spoilings = 0;
  const bucket = {
    /** The keys of the files that are spoilt now. */
    spoilt: [],
    /** What the test has read of each file, until that is replaced or deleted. */
    rowsByKey: new Map(),
    set: (faults) => Object.assign(bucket, faults),
    timesMet: () => spoilings,
  };
  platform.onBucketChange = async (key, written, isOfObject) => {
    pull(bucket.spoilt, [key]);
    bucket.rowsByKey.delete(key);
    if (!(bucket.spoilsNextFile && written && isOfObject && key.includes(`/${table}/`) && key.endsWith(".parquet")))
      return;
    bucket.spoilsNextFile = false;
    bucket.spoilt.push(key);
    spoilings += 1;
    await env.FILES.put(key, new Uint8Array(written.size), { customMetadata: written.customMetadata });
  };
  return bucket;
}

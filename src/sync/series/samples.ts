import type { Ranges } from "../../core/ranges.ts";
import type { Sample } from "./model.ts";

/** The samples within the ranges. Both are oldest first. */
export function samplesWithin<One extends Sample>(samples: readonly One[], times: Ranges): readonly One[] {
  const [from = 0, to = 0] = times[0] ?? [];
  if (from <= (samples[0]?.ts ?? from) && (samples.at(-1)?.ts ?? from) < to) return samples;

  const found: One[] = [];
  let index = 0;
  for (const [from, to] of times) {
    for (let sample = samples[index]; sample && sample.ts < to; sample = samples[++index]) {
      if (sample.ts >= from) found.push(sample);
    }
  }
  return found;
}

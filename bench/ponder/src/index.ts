import { ponder } from "ponder:registry";
import { observation } from "ponder:schema";
import { parseAbiItem } from "viem";
import { job } from "../job.ts";

const contracts = job.series.map(({ contract, signature, args }) => {
  const item = parseAbiItem(signature);
  return { address: contract, abi: [item], functionName: item.name, args };
});

let firstEventAtMs: number | undefined;

ponder.on("Hourly:block", async ({ event: { block }, context }) => {
  firstEventAtMs ??= performance.now();
  const results = await context.client.multicall({ contracts, batchSize: 1_000_000 });
  await context.db.insert(observation).values(
    results.map(({ result }, index) => ({
      series: job.series[index].id,
      block: Number(block.number),
      ts: Number(block.timestamp),
      raw: (Array.isArray(result) ? result[job.series[index].output] : result) ?? null,
    })),
  );
  // Its start-up, its first headers and its last flush are left out of the time.
  if (Number(block.number) + job.interval > job.endBlock) {
    console.log(`indexing seconds: ${(performance.now() - firstEventAtMs) / 1000}`);
  }
});

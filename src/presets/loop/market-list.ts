import { z } from "zod";
import type { Config, Plugin } from "../../config.ts";

export const listedMarketSchema = z.object({
  id: z.string(),
  name: z.string(),
  source: z.string(),
  vaults: z.int(),
  series: z.int(),
});

/** A market as `/admin/markets` and `tidemark registry show` list it. */
export type ListedMarket = z.infer<typeof listedMarketSchema>;

export interface LoopPlugin extends Plugin {
  markets: ListedMarket[];
}

/** None unless the config has the `loop` preset. */
export const listMarkets = ({ plugins = [] }: Config): ListedMarket[] =>
  plugins.flatMap((plugin) => (plugin as Partial<LoopPlugin>).markets ?? []);

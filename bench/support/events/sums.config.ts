import { defineConfig, evmEvents } from "tidemark";
import { tokenSource } from "./source.ts";

export default defineConfig({
  sources: [
    evmEvents({
      ...tokenSource,
      on: {},
      series: [
        { id: "volume", event: "Token:Transfer", value: ({ event }) => event.args.value, decimals: 18 },
        { id: "transfers", event: "Token:Transfer" },
      ],
    }),
  ],
});

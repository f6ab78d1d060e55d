// XOXNO lending on Stellar's public network. Set STELLAR_RPC_URLS. Its first ledger is far older than a node keeps, so
// also set STELLAR_ARCHIVE_RPC_URLS, or run `tidemark bootstrap`: see docs/lending.md.
import { defineConfig } from "../src/index.ts";
import { lending } from "../src/presets/lending/index.ts";

export default defineConfig({
  sources: [
    lending({
      id: "stellar",
      network: "mainnet",
      startLedger: 64_140_891,
      controller: "CAUCMIN5KSXEVZ7NMXR3LZATGD5EFIEUI5XWTFLYRO2R5OTXI22WE5JX",
      pool: "CBXRNDQMAJFG4VUKMKFEMFS75UUXE2SPSNV4LEEFCSNBCN66PYRWBKXO",
      nft: "CAWCSG77AY2W24QZ6ZXLHZU4UXEFHZBM6EI4A4IF7JB5CTY4XND3TI6C",
    }),
  ],
});

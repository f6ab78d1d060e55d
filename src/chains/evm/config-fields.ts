// What the configs of `evm()` and `evmEvents()` have in common.
import { getAddress, isAddress } from "viem";
import { z } from "zod";
import { ConfigError } from "../../core/errors.ts";
import { isVariableName } from "../../core/settings.ts";

export const ADDRESS_HINT = "expected 0x and 40 hex digits";

export const address = z
  .string()
  .trim()
  .regex(/^0x[0-9a-fA-F]{40}$/, { error: ADDRESS_HINT, abort: true })
  .refine((text) => isAddress(text) || !/[a-f]/.test(text), "the checksum is wrong: look for a typo, or use lower case")
  .transform((text) => getAddress(text));

const BLOCK_HINT = "expected a block number";
export const blockNumber = z.int(BLOCK_HINT).min(0, BLOCK_HINT);

const CHAIN_ID_HINT = "expected a chain id, such as 1";

export const sourceFields = {
  id: z.string(),
  formerId: z.string().optional(),
  chainId: z.int(CHAIN_ID_HINT).positive(CHAIN_ID_HINT),
  // Left to `checkRpcUrlsVar`, since zod's refusal would repeat the value, which may be a URL with a key.
  rpcUrlsVar: z.custom<string>().default(""),
};

/** @param path Names the source in the message. */
export function checkRpcUrlsVar(rpcUrlsVar: string, path: string): void {
  if (isVariableName(rpcUrlsVar)) return;
  throw new ConfigError(
    `${path}.rpcUrlsVar is not a variable's name: use one such as "ETH_RPC_URLS", and put the URLs in .env`,
  );
}

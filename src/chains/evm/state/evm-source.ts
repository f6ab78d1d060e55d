import type { Address } from "viem";
import type { Variables } from "../../../core/settings.ts";
import type { Verifier } from "../../../runtime/verify.ts";
import type { GridSource } from "../../../sync/grid/series.ts";
import type { BlockCheckMode } from "./block-check.ts";
import type { EvmSeries } from "./series.ts";
import type { Spacing } from "./timeline.ts";

/** What `evm()` makes of its config. */
export interface EvmSource extends GridSource {
  readonly chainId: number;
  readonly spacing: Spacing | null;
  readonly multicall: Address;
  readonly blockCheck: BlockCheckMode;
  /** Points wait for the node's `finalized` block, however far behind it is. */
  readonly requiresFinalized: boolean;
  readonly series: readonly EvmSeries[];
  readonly verifier: Verifier;
  rpcUrls(env: Variables): string[];
}

// A file of its own, so that `isSoroban` can be imported without loading the XDR library.

import type { SorobanSource } from "../../chains/soroban/source.ts";
import type { Source } from "../../runtime/source.ts";

export const isSoroban = (source: Source): source is SorobanSource => source.identity.startsWith("stellar:");

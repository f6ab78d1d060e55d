// A file of its own, so that `isSoroban` can be imported without loading the XDR library.
import type { Source } from "../../runtime/source.ts";
import type { SorobanSource } from "./source.ts";

const PREFIX = "stellar:";

export const networkIdentity = (passphrase: string): string => PREFIX + passphrase;

export const isSoroban = (source: Source): source is SorobanSource => source.identity.startsWith(PREFIX);

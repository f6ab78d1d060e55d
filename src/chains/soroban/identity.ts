// Apart from the source, so that telling one does not load the XDR library.
import type { Source } from "../../runtime/source.ts";
import type { SorobanSource } from "./source.ts";

const PREFIX = "stellar:";

export const identityOf = (passphrase: string): string => PREFIX + passphrase;

export const isSoroban = (source: Source): source is SorobanSource => source.identity.startsWith(PREFIX);

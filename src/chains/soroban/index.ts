// "tidemark/soroban". It is an entry of its own so that other configs never load the XDR library.
export { type SorobanConfig, soroban } from "./source.ts";

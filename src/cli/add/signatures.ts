import { parseAbi } from "viem";

const KEYWORD = /^(function|event|error|struct|constructor|fallback|receive)\b/;

/** One signature as it is copied from Solidity, a config or a list in JavaScript. */
function normalize(signature: string): string {
  const bare = signature
    .replace(/^[\s"']+|[\s"',;]+$/g, "")
    .replace(/\s+/g, " ")
    .replace(/ (virtual|override(\([^)]*\))?)(?= |$)/g, "");
  return /^[\w$]+\(/.test(bare) && !KEYWORD.test(bare) ? `function ${bare}` : bare;
}

/** ABI entries from human-readable signatures, such as `function fee() view returns (uint24)`. */
export const parseSignatures = (signatures: readonly string[]): readonly unknown[] =>
  parseAbi(signatures.map(normalize));

/** The signatures of a text that has one to a line. Comments and blank lines are skipped. */
export const splitSignatures = (text: string): string[] =>
  text
    .replace(/\/\*.*?\*\/|(\/\/|#)[^\r\n]*/gs, "")
    .split(/[\r\n]+/)
    .filter((line) => line.trim());

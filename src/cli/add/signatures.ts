import { parseAbi } from "viem";

const KEYWORD = /^(function|event|error|struct|constructor|fallback|receive)\b/;

/** One signature as it is copied from Solidity, a config or a list in JavaScript. */
function normalize(signature: string): string {
  const bare = signature
    .replace(/^[\s"']+|[\s"',;]+$/g, "")
    .replace(/\s+/g, " ")
    .replace(/ (external|public|virtual|override(\([^)]*\))?)(?= |$)/g, "")
    .replace(/^((?:function )?[\w$]+) \(/, "$1(");
  return /^[\w$]+\(/.test(bare) && !KEYWORD.test(bare) ? `function ${bare}` : bare;
}

/** ABI entries from human-readable signatures, such as `function fee() view returns (uint24)`. */
export const parseSignatures = (signatures: readonly string[]): readonly unknown[] =>
  parseAbi(signatures.map(normalize));

/** The signatures of a Solidity interface, or of a text that has one to a line. Comments and blank lines are skipped. */
export function splitSignatures(text: string): string[] {
  const code = text.replace(/\/\*.*?(\*\/|$)|(\/\/|#)[^\r\n]*/gs, "");
  const [, body] = /^[ \t]*interface\s[^{]*\{(.*\bexternal\b.*)\}/ms.exec(code) ?? [];
  const signatures = body?.match(/\s*struct\s[^}]*\}|[^;]+/g) ?? code.split(/[\r\n]+/);
  return signatures.filter((signature) => signature.trim());
}

import { SourceMap, type SourceMapping } from "node:module";
import { resolve, sep } from "node:path";
import { LINE_TABLE, type LineTable } from "../../core/source-line.ts";
import { ownPath } from "../package.ts";

const isUsers = (file: string): boolean =>
  !file.includes("node_modules/") && !["src", "dist"].some((folder) => resolve(file).startsWith(ownPath(folder) + sep));

/** The bundle, followed by what `sourceLine` needs to name a line of the user's own files, if the bundle uses that. */
export function withLineTable(code: string, mapText: string): string {
  if (!code.includes(`"${LINE_TABLE}"`)) return code;
  const payload = JSON.parse(mapText);
  const files = new Set<string>(payload.sources.filter(isUsers));
  const map = new SourceMap(payload);
  const table: LineTable = [];
  for (const [index, text] of code.split("\n").entries()) {
    const { generatedLine, originalSource, originalLine } = map.findEntry(index, text.length) as SourceMapping;
    if (generatedLine !== index || !files.has(originalSource)) continue;
    if (table.at(-1)?.[0] !== originalSource) table.push([originalSource, index + 1, []]);
    const [, firstLine, lines] = table.at(-1) as LineTable[number];
    while (firstLine + lines.length <= index) lines.push(0);
    lines.push(originalLine + 1);
  }
  return `${code}globalThis.${LINE_TABLE} = ${JSON.stringify(table)};\n`;
}

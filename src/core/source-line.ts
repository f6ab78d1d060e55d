// Where in the user's own code an error arose.

/** For each of the user's files: the first line that it has in the bundle, and each of its lines' own number, or 0. */
export type LineTable = [file: string, firstLine: number, lines: number[]][];

/** The global under which a bundle carries its `LineTable`, since a Worker's stacks know only the bundle. */
export const LINE_TABLE = "tidemarkLines";

const FRAME = /^\s+at (?:(.*?) \()?(.*?):(\d+):\d+\)?$/gm;

/** This package's own files, where they run unbundled, and other packages'. */
const LIBRARY = /node_modules\/|^node:|\/(src|dist)\/(core|store|chains\/evm\/events)\//;

/**
 * Such as `tidemark.config.ts:31`. In a bundle that has no line table, the place in the bundle.
 *
 * @param name That of the user's function, to know its frame by in such a bundle.
 */
export function sourceLine({ stack = "" }: Error, name: string): string | undefined {
  const frames = [...stack.matchAll(FRAME)].map(([, caller = "", file = "", line]) => ({
    caller,
    file,
    line: Number(line),
  }));
  const table: LineTable = Reflect.get(globalThis, LINE_TABLE) ?? [];
  for (const frame of frames) {
    for (const [file, firstLine, lines] of table) {
      const line = lines[frame.line - firstLine];
      if (line) return `${file}:${line}`;
    }
  }
  const outside = frames.filter(({ file }) => !LIBRARY.test(file));
  const isBundled = outside.length === frames.length;
  const frame = (isBundled && frames.find(({ caller }) => caller.includes(name))) || outside[0];
  return frame && `${frame.file.split("/").at(-1)}:${frame.line}`;
}
